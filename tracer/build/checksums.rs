//! The hooks of `src/checksums.rs`, in the notation of [`hooks`](crate::hooks).

use xputrace_schema::{Api, Function, Role};

use crate::wrappers::parameter;

/// The area that a function's transfer fills, by the first parameter of these that it has.
const AREAS: [(&str, &str); 6] = [
    ("host_origin", "rectangle($ptr, $host_origin, $region, [$host_row_pitch, $host_slice_pitch])"),
    ("row_pitch", "opencl_image(context, $image, $ptr, $region, [$row_pitch, $slice_pitch])"),
    ("dstPitch", "level_zero_region($dstptr, $dstRegion, [$dstPitch, $dstSlicePitch])"),
    (
        "destRowPitch",
        "level_zero_image($dstptr, $hSrcImage, $pSrcRegion, [$destRowPitch, $destSlicePitch])",
    ),
    ("hSrcImage", "level_zero_image($dstptr, $hSrcImage, $pSrcRegion, [0; 2])"),
    ("size", "plain(ADDRESS, $size)"),
];

const MAPPED_AREAS: [(&str, &str); 2] = [
    ("clEnqueueMapBuffer", "plain(result as _, $size)"),
    (
        "clEnqueueMapImage",
        "opencl_image(context, $image, result as _, $region, checksums::Area::pitches_at($image_row_pitch, $image_slice_pitch))",
    ),
];

fn target(function: &Function) -> Option<String> {
    let has = |name: &&str| parameter(function, name).is_some();
    if function.name.starts_with("clEnqueueSVMMap") {
        return Some("&|| checksums::Area::plain($svm_ptr, $size)".to_owned());
    }
    let is_read = function.name.starts_with("clEnqueueRead");
    let names = if is_read { &["ptr"][..] } else { &["dstptr", "dst_ptr"] };
    let address =
        names.iter().copied().find(has).filter(|_| crate::facts::route(function).is_some())?;
    let area = AREAS.iter().find(|(name, _)| has(name)).map_or("default()", |(_, area)| area);
    Some(format!("&|| checksums::Area::{}", area.replace("ADDRESS", &format!("${address}"))))
}

fn mapped_area(function: &Function) -> Option<&'static str> {
    MAPPED_AREAS.iter().find(|(name, _)| *name == function.name).map(|(_, area)| *area)
}

/// Statements for before the call.
pub fn before(function: &Function) -> String {
    let statement = match (target(function), &*function.name) {
        (Some(target), name) if name.starts_with("clEnqueueSVMMap") => {
            format!(
                "if $flags & opencl_sys::CL_MAP_READ != 0 {{ checksums::expect(context, {target}) }}"
            )
        }
        (Some(target), _) => format!("checksums::expect(context, {target})"),
        (None, "clSetEventCallback") => "checksums::distrust_awaited()".to_owned(),
        (None, "clEnqueueUnmapMemObject") => "checksums::unmapping($mapped_ptr)".to_owned(),
        _ if mapped_area(function).is_some() => {
            "if $blocking_map == 0 && $map_flags & opencl_sys::CL_MAP_READ != 0 { checksums::expect_map(context) }".to_owned()
        }
        _ => return String::new(),
    };
    format!("if checksums::are_on() {{ {statement} }}")
}

/// Statements for when the call has been recorded.
pub fn after(function: &Function) -> String {
    let mut code = String::new();
    if target(function).is_some() || mapped_area(function).is_some() {
        code += "if status != 0 { checksums::refused(context); }";
    }
    let blocking = function.params.iter().find(|param| param.name.starts_with("blocking"));
    code += &match (function.role, blocking, function.api) {
        (Role::Wait | Role::Poll, ..) => {
            "if status == 0 { checksums::catch_up(timing::Effort::Thorough); }".to_owned()
        }
        (_, Some(flag), _) => {
            format!("if ${} != 0 {{ checksums::catch_up(timing::Effort::Thorough); }}", flag.name)
        }
        // The list or queue may be synchronous.
        (Role::Submit, _, Api::LevelZero) => {
            "checksums::catch_up(timing::Effort::FINISHED);".to_owned()
        }
        _ => String::new(),
    };
    if let Some(area) = mapped_area(function) {
        code += &format!(
            "if status == 0 && $map_flags & opencl_sys::CL_MAP_READ != 0 {{ checksums::mapped(context, &|| checksums::Area::{area}); }}"
        );
    }
    if code.is_empty() { code } else { format!("if checksums::are_on() {{ {code} }}") }
}

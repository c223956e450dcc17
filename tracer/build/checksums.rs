//! The hooks of `src/checksums.rs`, in the notation of [`hooks`](crate::hooks).

use xputrace_schema::{Api, Function, Role};

use crate::wrappers::parameter;

/// Where a function's transfer goes and its size, which is zero if the bytes lie apart.
fn target(function: &Function) -> Option<String> {
    let has = |name: &&str| parameter(function, name).is_some();
    if function.name.starts_with("clEnqueueSVMMap") {
        return Some("$svm_ptr, $size".to_owned());
    }
    let is_read = function.name.starts_with("clEnqueueRead");
    let names = if is_read { &["ptr"][..] } else { &["dstptr", "dst_ptr"] };
    let address =
        names.iter().copied().find(has).filter(|_| crate::facts::route(function).is_some())?;
    Some(format!("${address}, {}", if has(&"size") { "$size" } else { "0" }))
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
        _ => return String::new(),
    };
    format!("if checksums::are_on() {{ {statement} }}")
}

/// Statements for when the call has been recorded.
pub fn after(function: &Function) -> String {
    let mut code = String::new();
    if target(function).is_some() {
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
    if function.name == "clEnqueueMapBuffer" {
        code += "if status == 0 && $map_flags & opencl_sys::CL_MAP_READ != 0 { checksums::mapped(context, result, $size, $blocking_map != 0); }";
    }
    if code.is_empty() { code } else { format!("if checksums::are_on() {{ {code} }}") }
}

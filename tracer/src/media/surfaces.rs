//! Reads the APIs' structs, and gets the waits of a surface's own interface to the tracer.

use std::ffi::CStr;
use std::ptr::NonNull;
use std::sync::Once;

use xputrace_format::media::Frames;

use crate::guard::guarded;
use crate::os::memory::write_checked;
use crate::session::Session;
use crate::sync::Lock;
use crate::{Dispatch, calls};

// Offsets, which have been the same since the structs were introduced.
const INFO_IN_SURFACE: u64 = 16;
const INFO_IN_PARAMETERS: u64 = 48;
const CODEC_IN_PARAMETERS: u64 = 116;
const FOURCC_IN_INFO: u64 = 32;
/// Width and height, and then the visible part's corner, width and height.
const SIZES_IN_INFO: u64 = 36;
const SURFACES_IN_ARRAY: u64 = 40;
const COUNT_IN_ARRAY: u64 = 48;
const WAITS_IN_INTERFACE: [(u64, &CStr); 2] =
    [(40, c"MFXFrameSurface_Map"), (72, c"MFXFrameSurface_Synchronize")];

const MFX_MAP_READ: u32 = 0x1;
const MFX_MAP_NOWAIT: u32 = 0x10;

pub(crate) fn map_waits(flags: u32) -> bool {
    flags & (MFX_MAP_READ | MFX_MAP_NOWAIT) == MFX_MAP_READ
}

/// # Safety
/// `base` is null, or has a `T` at that offset. Each function below asks the like.
unsafe fn field<T>(base: u64, offset: u64) -> Option<T> {
    // SAFETY: the caller vouches for it.
    (base != 0).then(|| unsafe { ((base + offset) as *const T).read_unaligned() })
}

/// Zero if `place` is null.
pub(crate) unsafe fn word(place: u64) -> u64 {
    // SAFETY: the caller vouches for it.
    unsafe { field(place, 0) }.unwrap_or(0)
}

unsafe fn frames(base: u64, info: u64) -> Option<Frames> {
    // SAFETY: the caller vouches for it.
    let (pixels, sizes) = unsafe {
        (field(base, info + FOURCC_IN_INFO)?, field::<[u16; 6]>(base, info + SIZES_IN_INFO)?)
    };
    let [whole_width, whole_height, _, _, width, height] = sizes;
    let (width, height) = if width > 0 { (width, height) } else { (whole_width, whole_height) };
    Some(Frames { codec: 0, pixels, width, height })
}

pub(super) unsafe fn frames_of_surface(surface: u64) -> Option<Frames> {
    // SAFETY: the caller vouches for it.
    unsafe { frames(surface, INFO_IN_SURFACE) }
}

pub(super) unsafe fn frames_of_codec(parameters: u64) -> Option<Frames> {
    // SAFETY: the caller vouches for it.
    unsafe {
        let codec = field(parameters, CODEC_IN_PARAMETERS)?;
        Some(Frames { codec, ..frames(parameters, INFO_IN_PARAMETERS)? })
    }
}

pub(super) unsafe fn in_array(array: u64) -> impl Iterator<Item = u64> {
    // SAFETY: the caller vouches for it.
    let (surfaces, count) = unsafe {
        (field(array, SURFACES_IN_ARRAY).unwrap_or(0), field::<u32>(array, COUNT_IN_ARRAY))
    };
    // SAFETY: the array says that it has so many.
    (0..count.unwrap_or(0)).filter_map(move |at| unsafe { field(surfaces, 8 * u64::from(at)) })
}

/// The pointers of ours that have been put in interfaces.
#[derive(Default)]
pub(super) struct Interfaces(Lock<Vec<u64>>);

/// Changes the interface in place: a runtime may tell its surfaces by where their interfaces are.
///
/// # Safety
/// `surface` is null, or one that the runtime made.
pub(super) unsafe fn watch(next: &'static Dispatch, surface: u64) {
    guarded(|| {
        let ours = &Session::recording()?.media.interfaces.0;
        for (offset, name) in WAITS_IN_INTERFACE {
            // SAFETY: such a surface starts with a pointer to its interface.
            let (interface, real) = unsafe { (word(surface), field(word(surface), offset)?) };
            if real == 0 || ours.lock().contains(&real) {
                continue;
            }
            let function = calls::function_named(name)?;
            let wrapped = next.wrap(function, NonNull::new(real as *mut _)?).as_ptr() as u64;
            if !ours.lock().contains(&wrapped) {
                ours.lock().push(wrapped);
            }
            // SAFETY: the new pointer takes the same arguments, and passes them to the old.
            if !unsafe { write_checked((interface + offset) as usize, &wrapped.to_ne_bytes()) } {
                static TOLD: Once = Once::new();
                TOLD.call_once(|| {
                    crate::note_problem(
                        "waits through a media surface's interface are missing, because the runtime's table cannot be written",
                    )
                });
            }
        }
        Some(())
    });
}

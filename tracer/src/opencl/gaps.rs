//! Null slots in a driver's dispatch table. For the functions of OpenCL 1.0 an ICD loader calls
//! them unchecked, so the tracer's own calls look first. The program's calls are left alone.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::devices;
use crate::capture::read_integer;
use crate::guard::guarded;
use crate::os::memory::read_checked;
use crate::{Dispatch, Handle};

/// `CL_ICD2_TAG_KHR`. The loader does not call through a table that starts with it.
const UNUSED_TABLE: u64 = 0x4f50_454e_434c_3331;

/// A bit for each of the first slots that is null in some driver. The program orders the use of
/// an object after the call that gave it, so `Relaxed` is enough.
static SEEN: AtomicU64 = AtomicU64::new(0);

/// For each platform, device or context that the program gets without having one already.
pub fn look_at(next: &Dispatch, object: Handle) {
    guarded(|| {
        let new = gaps_of(object) & !SEEN.load(Relaxed);
        // Without an ICD loader, an object need not start with a table.
        if new != 0 && devices::loader_info(next).is_some() {
            SEEN.fetch_or(new, Relaxed);
        }
    });
}

/// Whether the loader would call null for this object. `slot` is below 64.
#[inline(always)]
pub(crate) fn is_gap(object: Handle, slot: u32) -> bool {
    SEEN.load(Relaxed) & 1 << slot != 0 && gaps_of(object) & 1 << slot != 0
}

#[cold]
#[inline(never)]
fn gaps_of(object: Handle) -> u64 {
    let mut slots = [0_u64; u64::BITS as usize];
    let read = |table| read_checked(table as usize, bytemuck::cast_slice_mut(&mut slots));
    if !read_integer(object.0 as u64, 8).is_some_and(read) || slots[0] == UNUSED_TABLE {
        return 0;
    }
    slots.iter().rev().fold(0, |gaps, &slot| gaps << 1 | u64::from(slot == 0))
}

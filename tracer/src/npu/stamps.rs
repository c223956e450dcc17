//! Memory for timestamps, which an NPU writes only to an allocation of the list's own context.

use std::ffi::c_void;
use std::sync::atomic::{AtomicU64, Ordering::Acquire};

use xputrace_format::DeviceTicks;
use ze_sys::{ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC, ze_host_mem_alloc_desc_t};

use crate::ze::ok;
use crate::{Dispatch, Handle};

const BLOCK_BYTES: usize = 4096;
/// The device's transfers are aligned to this.
const STAMP_BYTES: usize = 64;

/// The address of a start stamp, which its end stamp follows. It is valid until its context goes.
#[derive(Clone, Copy)]
pub(super) struct Pair(pub usize);

impl Pair {
    pub fn start(self) -> *mut u64 {
        self.0 as *mut u64
    }

    pub fn end(self) -> *mut u64 {
        (self.0 + STAMP_BYTES) as *mut u64
    }

    /// The end is read first: once it is new, so is the start.
    pub fn read(self) -> [DeviceTicks; 2] {
        // SAFETY: both are aligned words of a block that has not been freed.
        let read = |stamp| DeviceTicks(unsafe { AtomicU64::from_ptr(stamp) }.load(Acquire));
        let end = read(self.end());
        [read(self.start()), end]
    }
}

/// One context's pairs.
pub(super) struct Supply {
    next: &'static Dispatch,
    blocks: Vec<usize>,
    pub free: Vec<Pair>,
}

impl Supply {
    pub fn new(next: &'static Dispatch) -> Self {
        Self { next, blocks: Vec::new(), free: Vec::new() }
    }

    pub fn take(&mut self, context: Handle) -> Option<Pair> {
        if self.free.is_empty() {
            let desc = ze_host_mem_alloc_desc_t {
                stype: ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC,
                ..Default::default()
            };
            let (size, mut block) = (BLOCK_BYTES as u64, std::ptr::null_mut());
            // SAFETY: the context has a live list, and the block has that size once allocated.
            unsafe {
                ok(self.next.zeMemAllocHost(
                    context,
                    (&raw const desc).cast(),
                    size,
                    size,
                    &mut block,
                ))?;
                block.cast::<u8>().write_bytes(0, BLOCK_BYTES);
            }
            let block = block as usize;
            self.blocks.push(block);
            self.free.extend((block..block + BLOCK_BYTES).step_by(2 * STAMP_BYTES).map(Pair));
        }
        self.free.pop()
    }

    pub fn release(self, context: Handle) {
        for block in self.blocks {
            // SAFETY: the block is ours, and its context has yet to be destroyed.
            unsafe { self.next.zeMemFree(context, block as *mut c_void) };
        }
    }
}

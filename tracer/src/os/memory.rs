//! Mappings, and reads of the program's memory that cannot fault.

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicPtr, Ordering::*};

use memmap2::{Advice, MmapOptions, MmapRaw};

/// The smallest page there is: a read within one cannot be partly valid.
pub const PAGE_BYTES: usize = 4096;

/// Maps part of a file, or else zeroed memory, for the rest of the process. Children do not get it.
pub fn map_forever(file: Option<(&File, u64)>, bytes: usize) -> io::Result<NonNull<u64>> {
    let mut options = MmapOptions::new();
    let mapping = match file {
        Some((file, offset)) => options.len(bytes).offset(offset).map_raw(file)?,
        None => options.len(bytes).map_anon()?.into(),
    };
    let _ = mapping.advise(Advice::DontFork);
    Ok(leak(mapping).cast())
}

fn leak(mapping: MmapRaw) -> NonNull<u8> {
    let start = NonNull::new(mapping.as_mut_ptr()).expect("a mapping is not at address zero");
    std::mem::forget(mapping);
    start
}

/// The pages that `wipe_in_child` must zero, on kernels that cannot.
static UNWIPED: AtomicPtr<Unwiped> = AtomicPtr::new(std::ptr::null_mut());

struct Unwiped {
    page: NonNull<u8>,
    next: *mut Unwiped,
}

/// A `T` of all zero bytes, which is all zero again in the child of any kind of `fork`.
///
/// # Safety
/// All zero bytes must be a valid `T`.
pub unsafe fn zeroed_in_children<T>() -> io::Result<&'static T> {
    const { assert!(size_of::<T>() <= PAGE_BYTES) };
    let page = leak(MmapOptions::new().len(PAGE_BYTES).map_anon()?.into());
    // SAFETY: the page is aligned, never unmapped, and zero, which the caller vouches for.
    unsafe {
        wipe_in_children(page);
        Ok(page.cast().as_ref())
    }
}

/// # Safety
/// The page must be a whole one that is never unmapped, and may be all zero.
pub unsafe fn wipe_in_children(page: NonNull<u8>) {
    // SAFETY: the page is ours, and the advice changes nothing in this process.
    if unsafe { libc::madvise(page.as_ptr().cast(), PAGE_BYTES, libc::MADV_WIPEONFORK) } != 0 {
        let node = Box::leak(Box::new(Unwiped { page, next: std::ptr::null_mut() }));
        // Release pairs with the load in `wipe_in_child`.
        let previous = UNWIPED.fetch_update(Release, Relaxed, |next| {
            node.next = next;
            Some(&raw mut *node)
        });
        if previous.is_ok_and(|previous| previous.is_null()) {
            // SAFETY: the handler is in a library that is never unloaded.
            unsafe { libc::pthread_atfork(None, None, Some(wipe_in_child)) };
        }
    }
}

extern "C" fn wipe_in_child() {
    let mut next = UNWIPED.load(Acquire);
    // SAFETY: nodes and their pages are never freed, and a new child has no other thread.
    unsafe {
        while let Some(node) = next.as_ref() {
            node.page.write_bytes(0, PAGE_BYTES);
            next = node.next;
        }
    }
}

/// Fills `buffer` from an address that may be anything. False if not all of it can be read.
pub fn read_checked(address: usize, buffer: &mut [u8]) -> bool {
    if is_in_live_stack(address, buffer.len()) {
        // SAFETY: the stack is mapped from this frame up to its base.
        unsafe { std::ptr::copy(address as *const u8, buffer.as_mut_ptr(), buffer.len()) };
        return true;
    }
    let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let remote = libc::iovec { iov_base: address as *mut _, iov_len: buffer.len() };
    let _errno = super::process::KeepErrno::new();
    // SAFETY: the kernel checks `remote`, and writes only to `buffer`. The id is the thread's,
    // because the process's stops working when the main thread ends.
    unsafe {
        libc::process_vm_readv(super::threads::id().0 as i32, &local, 1, &remote, 1, 0)
            == buffer.len() as isize
    }
}

/// False if the memory cannot be written.
///
/// # Safety
/// If it can, its owner must be able to bear the change.
pub(crate) unsafe fn write_checked(address: usize, bytes: &[u8]) -> bool {
    let local = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
    let remote = libc::iovec { iov_base: address as *mut _, iov_len: bytes.len() };
    let thread = super::threads::id().0 as i32;
    // SAFETY: the kernel checks `remote`, and only reads `bytes`.
    unsafe { libc::process_vm_writev(thread, &local, 1, &remote, 1, 0) == bytes.len() as isize }
}

/// Arguments are mostly on the caller's stack, and this spares them the system call.
fn is_in_live_stack(address: usize, bytes: usize) -> bool {
    thread_local!(static STACK: Cell<Option<(usize, usize)>> = const { Cell::new(None) });
    let (lowest, base) = STACK.get().unwrap_or_else(|| {
        let bounds = stack_bounds();
        STACK.set(Some(bounds));
        bounds
    });
    let marker = 0_u8;
    let here = &raw const marker as usize;
    // A coroutine runs on a stack of its own, below `lowest` or above `base`.
    lowest <= here && here <= address && address.saturating_add(bytes) <= base
}

#[cold]
fn stack_bounds() -> (usize, usize) {
    let _errno = super::process::KeepErrno::new();
    let mut attributes = MaybeUninit::uninit();
    let (mut lowest, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: the attributes are read and destroyed only once they have been filled.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstack(attributes.as_ptr(), &mut lowest, &mut size);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    (lowest as usize, lowest as usize + size)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checked_reads_succeed_only_on_mapped_memory() {
        let (on_stack, on_heap) = ([1_u8, 2, 3], Box::new([4_u8, 5, 6]));
        let mut buffer = [0; 3];
        assert!(read_checked(on_stack.as_ptr() as usize, &mut buffer));
        assert_eq!(buffer, on_stack);
        assert!(read_checked(on_heap.as_ptr() as usize, &mut buffer));
        assert_eq!(buffer, *on_heap);
        for address in [0, 1, 0xdead_0000_0000_0000, usize::MAX] {
            assert!(!read_checked(address, &mut buffer));
        }
    }
}

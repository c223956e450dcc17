//! Allocations, and the checked access that commands have to memory.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::*};
use std::sync::{Arc, Mutex};

use ze_sys::*;

use crate::context::Context;
use crate::device::{Device, MAX_ALLOCATION_BYTES};
use crate::ffi::{Object, Ref, Status, require};
use crate::lock;
use crate::os::{PAGE_SIZE, Pages};
use crate::quarantine::Quarantine;
use crate::truth::Rule;

/// Live and quarantined allocations, by address.
static ALLOCATIONS: Mutex<BTreeMap<usize, Arc<Allocation>>> = Mutex::new(BTreeMap::new());

/// Its pages stay mapped while any command refers to it, so a use after free corrupts nothing.
pub struct Allocation {
    pub address: usize,
    pub size: usize,
    pub id: u64,
    pub owner: Owner,
    pages: Pages,
    freed: AtomicBool,
}

pub struct Owner {
    pub memory_type: ze_memory_type_t,
    pub context: Ref<Context>,
    pub device: Option<Ref<Device>>,
}

impl Allocation {
    pub fn new(owner: Owner, size: usize, alignment: usize) -> Status<Arc<Self>> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        require((1..=MAX_ALLOCATION_BYTES).contains(&size), ZE_RESULT_ERROR_UNSUPPORTED_SIZE)?;
        require(alignment.count_ones() <= 1, ZE_RESULT_ERROR_UNSUPPORTED_ALIGNMENT)?;
        let alignment = alignment.max(PAGE_SIZE);
        let pages =
            Pages::map(size + alignment - PAGE_SIZE).ok_or(ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY)?;
        let allocation = Arc::new(Self {
            address: pages.address().next_multiple_of(alignment),
            size,
            id: NEXT_ID.fetch_add(1, Relaxed),
            owner,
            pages,
            freed: AtomicBool::new(false),
        });
        lock(&ALLOCATIONS).insert(allocation.address, Arc::clone(&allocation));
        Ok(allocation)
    }

    /// The live or recently freed allocation that holds the address.
    pub fn find(address: usize) -> Option<Arc<Self>> {
        let allocations = lock(&ALLOCATIONS);
        let (_, nearest) = allocations.range(..=address).next_back()?;
        (address - nearest.address < nearest.size).then(|| Arc::clone(nearest))
    }

    pub fn live(is_wanted: impl Fn(&Owner) -> bool) -> Vec<Arc<Self>> {
        let allocations = lock(&ALLOCATIONS);
        let wanted =
            allocations.values().filter(|found| !found.is_freed() && is_wanted(&found.owner));
        wanted.cloned().collect()
    }

    pub fn is_freed(&self) -> bool {
        self.freed.load(Relaxed)
    }

    pub fn free(&self) -> Status {
        static QUARANTINE: Quarantine<usize> = Quarantine::new();
        if self.freed.swap(true, Relaxed) {
            Rule::FreedMemory.broken(format_args!("{:#x} is freed twice", self.address));
            return Err(ZE_RESULT_ERROR_INVALID_ARGUMENT);
        }
        self.pages.discard();
        if let Some(oldest) = QUARANTINE.admit(self.address) {
            lock(&ALLOCATIONS).remove(&oldest);
        }
        Ok(())
    }
}

/// Where a command will read or write: in an allocation, or in the program's own memory.
#[derive(Clone)]
pub struct Pointer {
    address: usize,
    allocation: Option<Arc<Allocation>>,
    /// Kernels, unlike copy engines, cannot reach memory that the driver did not allocate.
    needs_allocation: bool,
}

impl Pointer {
    pub fn for_transfer(address: usize) -> Self {
        Self { address, allocation: Allocation::find(address), needs_allocation: false }
    }

    pub fn for_kernel(address: usize) -> Self {
        Self { needs_allocation: true, ..Self::for_transfer(address) }
    }

    pub fn is_foreign_to(&self, context: &Object<Context>) -> bool {
        self.allocation.as_ref().is_some_and(|allocation| !allocation.owner.context.is(context))
    }

    /// The `len` bytes from here on, or nothing and a violation if a device would fault on them.
    pub fn open(&self, len: usize) -> Option<Bytes<'_>> {
        let address = self.address;
        match self.broken_rule(len) {
            Some(rule) => {
                rule.broken(format_args!("a command touches {len} bytes at {address:#x}"));
                None
            }
            None => Some(Bytes { address, len, pointer: PhantomData }),
        }
    }

    fn broken_rule(&self, len: usize) -> Option<Rule> {
        let end = match &self.allocation {
            Some(allocation) if allocation.is_freed() => return Some(Rule::FreedMemory),
            Some(allocation) => allocation.address + allocation.size,
            None if self.needs_allocation => return Some(Rule::BadAddress),
            None => isize::MAX as usize,
        };
        (len > end.saturating_sub(self.address)).then_some(Rule::BadAddress)
    }
}

/// A type for which any bytes are a value.
pub trait Plain: Copy {}

impl Plain for u8 {}
impl Plain for u32 {}
impl Plain for u64 {}
impl Plain for f32 {}
impl<T: Plain, const N: usize> Plain for [T; N] {}

/// Memory that is there: an allocation that the `Pointer` keeps mapped, or the program's own, which
/// it must keep until the command ends. The program shares it, so no reference to it is made.
pub struct Bytes<'a> {
    address: usize,
    len: usize,
    pointer: PhantomData<&'a Pointer>,
}

impl Bytes<'_> {
    fn at<T>(&self, offset: usize, len: usize) -> *mut T {
        assert!(offset <= self.len && len <= self.len - offset);
        (self.address + offset) as *mut T
    }

    pub fn read<T: Plain>(&self, offset: usize) -> T {
        // SAFETY: `at` checked the bounds, and any bytes are a `T`.
        unsafe { self.at::<T>(offset, size_of::<T>()).read_unaligned() }
    }

    pub fn write<T: Plain>(&self, offset: usize, value: T) {
        // SAFETY: `at` checked the bounds.
        unsafe { self.at::<T>(offset, size_of::<T>()).write_unaligned(value) }
    }

    /// Reads the first four bytes while the host may be writing them.
    pub fn is_flag_set(&self) -> bool {
        let flag = self.at::<u32>(0, size_of::<u32>());
        if !flag.is_aligned() {
            return self.read::<u32>(0) != 0;
        }
        // SAFETY: the bounds and the alignment were checked.
        unsafe { AtomicU32::from_ptr(flag) }.load(Acquire) != 0
    }

    pub fn copy_from(&self, offset: usize, source: &Bytes, source_offset: usize, len: usize) {
        // SAFETY: `at` checked both bounds, and this copy allows overlap.
        unsafe { self.at::<u8>(offset, len).copy_from(source.at(source_offset, len), len) }
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::context::default_context;

    pub fn allocate(size: usize, alignment: usize) -> Arc<Allocation> {
        let context = default_context().share();
        let owner = Owner { memory_type: ZE_MEMORY_TYPE_HOST, context, device: None };
        Allocation::new(owner, size, alignment).unwrap()
    }

    #[test]
    fn alignments_above_a_page_are_met() {
        assert_eq!(allocate(1, 1 << 21).address % (1 << 21), 0);
    }

    #[test]
    fn access_ends_with_the_allocation() {
        let pointer = Pointer::for_transfer(allocate(100, 0).address + 60);
        assert_eq!(pointer.broken_rule(40), None);
        assert_eq!(pointer.broken_rule(41), Some(Rule::BadAddress));
    }

    #[test]
    fn freed_memory_is_refused_whether_appended_before_or_after() {
        let allocation = allocate(8, 0);
        let before = Pointer::for_transfer(allocation.address);
        allocation.free().unwrap();
        let after = Pointer::for_transfer(allocation.address);
        assert_eq!(
            [before, after].map(|pointer| pointer.broken_rule(8)),
            [Some(Rule::FreedMemory); 2]
        );
        assert!(allocation.free().is_err());
    }

    #[test]
    fn only_transfers_reach_the_programs_own_memory() {
        let own = 0_u64;
        let address = (&raw const own).addr();
        assert_eq!(Pointer::for_transfer(address).broken_rule(8), None);
        assert_eq!(Pointer::for_kernel(address).broken_rule(8), Some(Rule::BadAddress));
    }
}

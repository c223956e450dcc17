//! The caller's pointers. The module above says why they can be trusted.

use std::ffi::{CStr, c_char, c_void};
use std::{iter, ptr, slice};

use ze_sys::*;

use super::{Status, require};

const NULL_POINTER: ze_result_t = ZE_RESULT_ERROR_INVALID_NULL_POINTER;

/// A pointer to one or more values that the driver reads.
#[repr(transparent)]
pub struct In<T>(*const T);

impl<T> In<T> {
    pub const NULL: Self = Self(ptr::null());

    /// # Safety
    /// The pointer is a field of one of the current call's descriptors.
    pub unsafe fn field(pointer: *const T) -> Self {
        Self(pointer)
    }

    pub fn optional(&self) -> Option<&T> {
        // SAFETY: the caller passed null or a valid pointer.
        unsafe { self.0.as_ref() }
    }

    pub fn get(&self) -> Status<&T> {
        self.optional().ok_or(NULL_POINTER)
    }

    /// `count` is the length that the caller gave for this array.
    pub fn slice(&self, count: usize) -> Status<&[T]> {
        if count == 0 {
            return Ok(&[]);
        }
        self.get()?;
        // SAFETY: the pointer is not null, so it points to that many values.
        Ok(unsafe { slice::from_raw_parts(self.0, count) })
    }

    /// The structures chained to this one, which starts with `stype` and `pNext`.
    pub fn chain(&self) -> impl Iterator<Item = Link> {
        Link::first(self.0.cast()).into_iter().flat_map(Link::onwards).skip(1)
    }

    pub fn extension<E: Extension>(&self) -> Option<E> {
        self.chain().find_map(|link| link.read())
    }
}

impl In<c_char> {
    pub fn text(&self) -> Status<&CStr> {
        self.get()?;
        // SAFETY: the caller passed a terminated string.
        Ok(unsafe { CStr::from_ptr(self.0) })
    }
}

impl In<c_void> {
    /// `size` is the size that the caller gave for this value.
    pub fn bytes(&self, size: usize) -> Status<&[u8]> {
        self.get()?;
        // SAFETY: the pointer is not null, so it points to that many bytes.
        Ok(unsafe { slice::from_raw_parts(self.0.cast(), size) })
    }
}

/// A pointer to one or more values that the driver writes.
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T: Copy> Out<T> {
    /// # Safety
    /// The pointer is a field of one of the current call's descriptors.
    pub unsafe fn field(pointer: *mut T) -> Self {
        Self(pointer)
    }

    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    /// Reads a parameter that goes both in and out.
    pub fn get(&self) -> Status<T> {
        In(self.0).get().copied()
    }

    pub fn set(&self, value: T) -> Status {
        self.set_with(|| Ok(value))
    }

    /// Calls `make` only if there is somewhere to put its result.
    pub fn set_with(&self, make: impl FnOnce() -> Status<T>) -> Status {
        require(!self.is_null(), NULL_POINTER)?;
        let value = make()?;
        // SAFETY: the pointer is not null, so it is valid.
        unsafe { self.0.write(value) };
        Ok(())
    }

    pub fn set_if_wanted(&self, value: T) {
        self.set(value).unwrap_or_default();
    }

    /// Fills a properties structure, but for the caller's `stype` and `pNext`.
    pub fn describe(&self, value: T) -> Status {
        const HEADER: usize = size_of::<ze_base_properties_t>();
        const { assert!(size_of::<T>() >= HEADER) };
        require(!self.is_null(), NULL_POINTER)?;
        let (from, to) = ((&raw const value).cast::<u8>(), self.0.cast::<u8>());
        // SAFETY: both point to a whole `T`.
        unsafe { to.add(HEADER).copy_from(from.add(HEADER), size_of::<T>() - HEADER) };
        Ok(())
    }

    /// Fills the structure of that type, if the caller chained one to this.
    pub fn describe_extension<E: Extension>(&self, value: E) -> Status {
        let mut links = Link::first(self.0.cast()).into_iter().flat_map(Link::onwards);
        let link = links.find(|link| link.structure_type() == E::TYPE);
        link.map_or(Ok(()), |link| Out(link.0.cast_mut().cast()).describe(value))
    }

    /// Level Zero's way to return an array: a count of 0 asks for the length, and any other is the
    /// room in the array.
    pub fn list<N>(&self, count: &Out<N>, items: &[T]) -> Status
    where
        N: Copy + TryFrom<usize> + TryInto<usize>,
    {
        self.list_by(count, items, Self::set)
    }

    /// `list`, for properties structures.
    pub fn describe_list(&self, count: &Out<u32>, items: &[T]) -> Status {
        self.list_by(count, items, Self::describe)
    }

    fn list_by<N>(&self, count: &Out<N>, items: &[T], store: fn(&Self, T) -> Status) -> Status
    where
        N: Copy + TryFrom<usize> + TryInto<usize>,
    {
        let room = count.get()?.try_into().unwrap_or(usize::MAX);
        let mut length = items.len();
        if room != 0 && !self.is_null() {
            length = length.min(room);
            for (index, &item) in items[..length].iter().enumerate() {
                store(&Self(self.0.wrapping_add(index)), item)?;
            }
        }
        count.set(length.try_into().map_err(|_| ZE_RESULT_ERROR_INVALID_SIZE)?)
    }
}

impl Out<c_char> {
    /// `list`, for a string. What is returned is terminated even if it was cut short.
    pub fn text(&self, size: &Out<usize>, text: &str) -> Status {
        let room = if self.is_null() { 0 } else { size.get()? };
        let kept = text.bytes().take(room.checked_sub(1).unwrap_or(usize::MAX));
        let terminated: Vec<_> = kept.chain([0]).map(|byte| byte as c_char).collect();
        self.list(size, &terminated)
    }
}

/// A terminated string in a fixed array.
pub fn c_array<const N: usize>(text: impl AsRef<[u8]>) -> [c_char; N] {
    let mut array = [0; N];
    for (slot, &byte) in array[..N - 1].iter_mut().zip(text.as_ref()) {
        *slot = byte as c_char;
    }
    array
}

/// A structure that can be found in a `pNext` chain.
pub trait Extension: Copy {
    const TYPE: ze_structure_type_t;
}

macro_rules! extensions {
    ($($structure:ty = $type:ident,)*) => {$(
        impl Extension for $structure {
            const TYPE: ze_structure_type_t = $type;
        }
    )*};
}

extensions! {
    zes_power_ext_properties_t = ZES_STRUCTURE_TYPE_POWER_EXT_PROPERTIES,
    ze_driver_ddi_handles_ext_properties_t = ZE_STRUCTURE_TYPE_DRIVER_DDI_HANDLES_EXT_PROPERTIES,
    ze_event_pool_counter_based_exp_desc_t = ZE_STRUCTURE_TYPE_COUNTER_BASED_EVENT_POOL_EXP_DESC,
    ze_event_query_kernel_timestamps_ext_properties_t = ZE_STRUCTURE_TYPE_EVENT_QUERY_KERNEL_TIMESTAMPS_EXT_PROPERTIES,
    ze_mutable_command_list_exp_desc_t = ZE_STRUCTURE_TYPE_MUTABLE_COMMAND_LIST_EXP_DESC,
    ze_mutable_command_list_exp_properties_t = ZE_STRUCTURE_TYPE_MUTABLE_COMMAND_LIST_EXP_PROPERTIES,
    ze_mutable_global_offset_exp_desc_t = ZE_STRUCTURE_TYPE_MUTABLE_GLOBAL_OFFSET_EXP_DESC,
    ze_mutable_group_count_exp_desc_t = ZE_STRUCTURE_TYPE_MUTABLE_GROUP_COUNT_EXP_DESC,
    ze_mutable_group_size_exp_desc_t = ZE_STRUCTURE_TYPE_MUTABLE_GROUP_SIZE_EXP_DESC,
    ze_mutable_kernel_argument_exp_desc_t = ZE_STRUCTURE_TYPE_MUTABLE_KERNEL_ARGUMENT_EXP_DESC,
    ze_record_replay_graph_ext_properties_t = ZE_STRUCTURE_TYPE_RECORD_REPLAY_GRAPH_EXT_PROPERTIES,
}

/// One structure in a chain. Never null.
#[derive(Clone, Copy)]
pub struct Link(*const ze_base_desc_t);

impl Link {
    fn first(pointer: *const ze_base_desc_t) -> Option<Self> {
        (!pointer.is_null()).then_some(Self(pointer))
    }

    fn header(self) -> ze_base_desc_t {
        // SAFETY: every structure in the caller's chain starts with this header.
        unsafe { self.0.read() }
    }

    fn onwards(self) -> impl Iterator<Item = Self> {
        iter::successors(Some(self), |link| Self::first(link.header().pNext.cast()))
    }

    pub fn structure_type(self) -> ze_structure_type_t {
        self.header().stype
    }

    pub fn read<E: Extension>(self) -> Option<E> {
        // SAFETY: the structure's own `stype` says that it is an `E`.
        (self.structure_type() == E::TYPE).then(|| unsafe { self.0.cast::<E>().read() })
    }
}

/// Memory that the device, not the call, will touch.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Address(pub usize);

impl Address {
    pub fn get(self) -> Status<usize> {
        require(self.0 != 0, NULL_POINTER).map(|()| self.0)
    }
}

/// A function of the application's.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Callback(Option<unsafe extern "C" fn(*mut c_void)>);

impl Callback {
    pub fn checked(self) -> Status<Self> {
        require(self.0.is_some(), NULL_POINTER).map(|()| self)
    }

    /// `data` is what the application gave along with the function.
    pub fn call(self, data: Address) {
        if let Some(function) = self.0 {
            // SAFETY: the application asked for exactly this call.
            unsafe { function(data.0 as *mut c_void) };
        }
    }
}

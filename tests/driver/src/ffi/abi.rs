//! Lets the compiler check each entry point against the signature in the official headers.

use std::ffi::c_void;

use ze_sys::*;

use super::{Address, Callback, Handle, In, Kind, Out, Status};

/// How an entry point's outcome reaches C.
pub trait Reply {
    type C;
    fn into_c(self) -> Self::C;
}

impl Reply for Status {
    type C = ze_result_t;
    fn into_c(self) -> ze_result_t {
        self.err().unwrap_or(ZE_RESULT_SUCCESS)
    }
}

impl Reply for Status<u32> {
    type C = u32;
    fn into_c(self) -> u32 {
        self.unwrap_or(u32::MAX)
    }
}

impl<T: Kind> Reply for Status<Handle<T>> {
    type C = Handle<T>;
    fn into_c(self) -> Handle<T> {
        self.unwrap_or(Handle::NULL)
    }
}

/// A type that stands for the C type `C`, and has its layout.
pub trait SameAbi<C> {}

impl<T> SameAbi<T> for T {}
impl<T: Kind> SameAbi<*mut T::Opaque> for Handle<T> {}
impl<C, T: SameAbi<C>> SameAbi<*const C> for In<T> {}
impl<C, T: SameAbi<C>> SameAbi<*mut C> for In<T> {}
impl<C, T: SameAbi<C>> SameAbi<*mut C> for Out<T> {}
impl<C> SameAbi<*const C> for Address {}
impl<C> SameAbi<*mut C> for Address {}
impl SameAbi<Option<unsafe extern "C" fn(*mut c_void)>> for Callback {}

/// An entry point whose signature agrees with a dispatch table's `Slot`.
pub trait Fits<Slot> {
    fn into_slot(self) -> Slot;
}

macro_rules! fits_up_to {
    () => { fits_up_to!(@exactly); };
    ($first:ident $first_c:ident $($ours:ident $c:ident)*) => {
        fits_up_to!(@exactly $first $first_c $($ours $c)*);
        fits_up_to!($($ours $c)*);
    };
    (@exactly $($ours:ident $c:ident)*) => {
        impl<R: SameAbi<Rc>, Rc, $($ours: SameAbi<$c>, $c),*> Fits<unsafe extern "C" fn($($c),*) -> Rc>
            for extern "C" fn($($ours),*) -> R
        {
            fn into_slot(self) -> unsafe extern "C" fn($($c),*) -> Rc {
                // SAFETY: by the bounds, each parameter and the result have the C type's layout.
                unsafe { std::mem::transmute_copy(&self) }
            }
        }
    };
}

fits_up_to!(A Ac B Bc C Cc D Dc E Ec F Fc G Gc H Hc I Ic J Jc K Kc L Lc);

//! The edge with C.
//!
//! Entry points take their pointers as `In`, `Out`, `Handle` and the like. These have the layout
//! of the pointer, and are made by the C caller, who promises what the specification asks: each is
//! null or valid during the call. That promise lets the functions' bodies be safe code.

mod abi;
mod object;
mod pointer;

pub use abi::{Fits, Reply};
pub use object::{Handle, Kind, Object, Ref};
pub use pointer::{Address, Callback, Extension, In, Out, c_array};

use ze_sys::*;

/// A value, or any result other than success.
pub type Status<T = ()> = Result<T, ze_result_t>;

pub fn require(condition: bool, otherwise: ze_result_t) -> Status {
    if condition { Ok(()) } else { Err(otherwise) }
}

pub fn ready(is_ready: bool) -> Status {
    require(is_ready, ZE_RESULT_NOT_READY)
}

/// Checks an enumerator, or a set of flags, against the highest value defined.
pub fn defined(value: u32, highest: u32) -> Status {
    require(value <= highest, ZE_RESULT_ERROR_INVALID_ENUMERATION)
}

/// Defines API functions. Each becomes an exported symbol, and a constant of the same name that
/// points to the code behind it. Tables hold the constant, because a preloaded library can take
/// the symbol's place.
macro_rules! entry_points {
    ($(fn $name:ident($($parameter:ident: $type:ty),* $(,)?) -> $reply:ty $body:block)*) => {$(
        #[allow(non_upper_case_globals)]
        pub const $name: extern "C" fn($($type),*) -> <$reply as $crate::ffi::Reply>::C = {
            // If this were inlined, the two would be identical and could be merged into the export.
            #[inline(never)]
            extern "C" fn private($($parameter: $type),*) -> <$reply as $crate::ffi::Reply>::C {
                static FUNCTION: $crate::calls::Function =
                    $crate::calls::Function::new(stringify!($name));
                let call = std::panic::AssertUnwindSafe(move || -> $reply {
                    FUNCTION.enter()?;
                    $body
                });
                let reply = std::panic::catch_unwind(call);
                $crate::ffi::Reply::into_c(reply.unwrap_or(Err(ze_sys::ZE_RESULT_ERROR_UNKNOWN)))
            }

            #[unsafe(export_name = stringify!($name))]
            extern "C" fn exported($($parameter: $type),*) -> <$reply as $crate::ffi::Reply>::C {
                private($($parameter),*)
            }

            private
        };
    )*};
}
pub(crate) use entry_points;

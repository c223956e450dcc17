//! For each function, the [`Target`] function that takes its route from the context.

use xputrace_tracer::Dispatch;
use xputrace_tracer::calls::FUNCTION_COUNT;

use crate::x86_64::Target;

pub fn target(function: usize, route: &'static Dispatch) -> Target {
    Target::new(ENTRIES.0[function], route)
}

struct Entries([*const (); FUNCTION_COUNT]);
// SAFETY: they are addresses of code.
unsafe impl Sync for Entries {}

macro_rules! entry {
    (clGetExtensionFunctionAddress $parameters:tt) => {
        pub use crate::extensions::opencl as clGetExtensionFunctionAddress;
    };
    (clGetExtensionFunctionAddressForPlatform $parameters:tt) => {
        pub use crate::extensions::opencl_for_platform as clGetExtensionFunctionAddressForPlatform;
    };
    (zeDriverGetExtensionFunctionAddress $parameters:tt) => {
        pub use crate::extensions::level_zero as zeDriverGetExtensionFunctionAddress;
    };
    (zeDriverGetExtension $parameters:tt) => {
        pub use crate::npu::get_extension as zeDriverGetExtension;
    };
    ($name:ident($($argument:ident: $ty:ty,)*)) => {
        pub unsafe extern "C-unwind" fn $name($($argument: $ty,)* _: Unused, _: Unused, route: Context) -> u64 {
            // SAFETY: the arguments are the program's, and `target` gives each entry a route.
            unsafe { calls::$name($($argument,)* route.get()) }
        }
    };
}

macro_rules! entries {
    ($($linkage:ident $id:literal $name:ident $parameters:tt;)*) => {
        #[allow(non_snake_case, clippy::too_many_arguments)]
        pub mod functions {
            use xputrace_tracer::calls;

            use crate::x86_64::{Context, Unused};

            $(entry!($name $parameters);)*
        }

        static ENTRIES: Entries = Entries([$(functions::$name as *const ()),*]);
    };
}

xputrace_tracer::for_each_function!(entries);

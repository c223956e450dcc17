//! The route of a program that links a loader: our symbols come first, and lead on to the next.

use std::ffi::{CStr, c_void};
use std::ops::ControlFlow;
use std::ptr::NonNull;

use xputrace_tracer::os::modules;
use xputrace_tracer::{Api, Dispatch, calls};

static LINKED: Dispatch = Dispatch::new(next_definition);

macro_rules! export {
    (exported $name:ident($($argument:ident: $ty:ty,)*)) => {
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($argument: $ty),*) -> u64 {
            // SAFETY: the arguments are the program's, on their way to the driver.
            unsafe { calls::$name($($argument,)* &LINKED) }
        }
    };
    (extension $($rest:tt)*) => {};
}

macro_rules! export_all {
    ($($linkage:ident $id:literal $name:ident $parameters:tt;)*) => { $(export!($linkage $name $parameters);)* };
}

xputrace_tracer::for_each_function!(export_all);

/// The first definition after ours: another preloaded tool's, or the loader's.
///
/// `RTLD_NEXT` would miss a loader that came in with a plugin, such as a Python extension.
fn next_definition(_: &Dispatch, api: Api, name: &CStr) -> Option<NonNull<c_void>> {
    let mut is_after_ours = false;
    let function = modules::visit(|module| {
        if !is_after_ours {
            is_after_ours = module.is_ours();
            return ControlFlow::Continue(());
        }
        match module.function(name) {
            // What a loader lacks is absent, even if a driver behind it exports that name.
            None if !is_loader(module, api) => ControlFlow::Continue(()),
            found => ControlFlow::Break(found),
        }
    })??;
    modules::pin(function);
    Some(function)
}

fn is_loader(module: &modules::Module, api: Api) -> bool {
    match api {
        Api::OpenCl => module
            .path()
            .to_bytes()
            .rsplit(|&byte| byte == b'/')
            .next()
            .is_some_and(|name| name.starts_with(b"libOpenCL")),
        Api::LevelZero => module.function(c"zelLoaderGetVersions").is_some(),
    }
}

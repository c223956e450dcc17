//! Builds `libtrace.so`: gets each of the program's calls to the tracer exactly once, however it
//! is made, and tells the tracer the way on to the driver. `docs/routes.md` lists the routes.

#[cfg(not(all(target_os = "linux", target_env = "gnu", target_arch = "x86_64")))]
compile_error!("recording needs x86-64 Linux with glibc; traces can be read anywhere");

mod entries;
mod extensions;
mod header;
mod itt;
mod level_zero_layer;
mod linked;
mod linker;
mod list;
mod lookups;
mod media;
mod name_filter;
mod npu;
mod opencl_layer;
mod routes;
mod tables;
mod unseen;
mod x86_64;

/// The address of a function.
type Address = std::ptr::NonNull<std::ffi::c_void>;

#[ctor::ctor(unsafe)]
fn on_load() {
    start();
}

// The tracer's helper process is this library, run as a program. That runs no constructor.
std::arch::global_asm!(
    ".globl xputrace_start",
    ".hidden xputrace_start",
    "xputrace_start: and rsp, -16",
    "call {start}",
    "mov edi, 2",
    "call {exit}@PLT",
    start = sym start,
    exit = sym libc::_exit,
);

extern "C" fn start() {
    linker::remember_startup_modules();
    xputrace_tracer::help_if_asked(routes::load);
    xputrace_tracer::prepare();
    xputrace_tracer::guarded(itt::offer_to_collect);
}

#[used]
#[unsafe(link_section = ".fini_array")]
static ON_EXIT: extern "C" fn() = {
    extern "C" fn on_exit() {
        xputrace_tracer::guarded(unseen::at_exit);
    }
    on_exit
};

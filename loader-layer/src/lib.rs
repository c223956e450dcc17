//! Builds `libtrace.so`: gets the program's calls to the tracer, and tells it the way on.

mod linked;

#[ctor::ctor(unsafe)]
fn on_load() {
    xputrace_tracer::prepare();
}

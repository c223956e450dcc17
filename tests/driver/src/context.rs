//! Contexts. They own other objects, and hold nothing else.

use std::sync::LazyLock;

use crate::ffi::{Kind, Object, Ref};

pub struct Context;

impl Kind for Context {
    type Opaque = ze_sys::_ze_context_handle_t;
    const NAME: &str = "context";
}

/// The driver's own context, which the application cannot destroy.
pub fn default_context() -> &'static Object<Context> {
    static DEFAULT: LazyLock<Ref<Context>> = LazyLock::new(|| Object::new(None, Context));
    &DEFAULT
}

//! What explains a command: how its kernel was built, and which kinds of memory it copies between.
//!
//! All of it is gathered when a module, kernel or allocation is made, and ends up in the command's
//! label, so a launch or a copy only looks that up.
//!
//! The `unsafe fn`s here are hooks. They follow the program's pointers only once the driver has.

mod build_log;
mod code;
pub mod level_zero;
pub mod memory;
pub mod opencl_builds;
pub mod opencl_kernels;

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rustc_hash::FxHashMap;
use xputrace_format::note::Module;
use xputrace_format::{HostTicks, ModuleId};

use crate::Handle;
use crate::calls::{self, Context};
use crate::guard::guarded;
use crate::session::Session;
use crate::sync::Lock;
use code::Dump;

pub(crate) struct Facts {
    pub dump: Dump,
    modules: AtomicU32,
    memory: memory::State,
    programs: Lock<FxHashMap<Handle, opencl_builds::Program>>,
    opencl_kernels: opencl_kernels::State,
    level_zero_modules: Lock<FxHashMap<Handle, code::Built>>,
}

impl Facts {
    pub fn new() -> Self {
        Self {
            dump: Dump::new(),
            modules: AtomicU32::new(0),
            memory: memory::State::default(),
            programs: Lock::default(),
            opencl_kernels: opencl_kernels::State::default(),
            level_zero_modules: Lock::default(),
        }
    }

    /// The start of the note for a build.
    fn new_module(&self, origin: Origin, end: HostTicks, options: &[u8], log: &[u8]) -> Module {
        Module {
            id: ModuleId(self.modules.fetch_add(1, Relaxed) + 1),
            function: calls::name(origin.function).to_string_lossy().into_owned(),
            thread: origin.moment.thread,
            start: origin.moment.at,
            end: Some(end),
            options: build_log::bounded(String::from_utf8_lossy(options).trim()),
            log: build_log::for_the_trace(log, self.dump.is_on()),
            ..Module::default()
        }
    }
}

/// The call that began a build, in a form that can go to another thread.
#[derive(Clone, Copy)]
struct Origin {
    function: usize,
    moment: xputrace_format::Moment,
}

impl Origin {
    fn of(context: Context) -> Self {
        Self { function: context.function, moment: context.call.moment() }
    }

    fn after(self, ticks: u64) -> HostTicks {
        HostTicks(self.moment.at.0.wrapping_add(ticks))
    }
}

/// Runs a hook's work. `None` if nothing is being recorded.
#[inline]
fn with_session<T>(work: impl FnOnce(&'static Session) -> Option<T>) -> Option<T> {
    let session = Session::recording()?;
    guarded(|| work(session))?
}

//! Records calls and device work into a trace. ARCHITECTURE.md follows one call through it.
//!
//! [`calls`] has a wrapper for each function of the call table. Each takes the call's arguments
//! and a [`Dispatch`], which leads on to the driver. How the call got here is not our concern.

mod arrays;
mod call_stacks;
pub mod calls;
mod capture;
mod checksums;
mod control;
mod disk;
mod dispatch;
mod facts;
mod flusher;
mod guard;
mod layout;
mod level_zero;
mod media;
mod metrics;
pub mod npu;
mod opencl;
pub mod os;
mod output;
pub mod ranges;
mod recorder;
mod resident;
mod ring;
mod rings;
mod session;
mod settings;
mod stack;
mod sync;
mod timing;
mod ze;

pub use control::{is_paused, pause, resume};
pub use dispatch::{Api, Dispatch, Handle, Resolver};
pub use guard::guarded;
pub use metrics::help_if_asked;
pub use opencl::drafts::form_on;
pub use os::process::{say, set_variable};
pub use session::{note_problem, prepare};
pub use settings::settings;
pub use xputrace_format::settings::ITT_VARIABLE;

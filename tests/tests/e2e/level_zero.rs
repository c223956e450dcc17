//! Level Zero device timing, against the software driver's own account of what ran.
//!
//! `XPUTRACE_TEST_LOADER` names a folder whose loader and layers are used in place of the system's.

mod clocks;
mod control;
mod events;
mod faults;
mod linked;
mod lists;
mod random;
mod script;
mod truth;

fn other_loader() -> Option<std::path::PathBuf> {
    std::env::var_os("XPUTRACE_TEST_LOADER").map(Into::into)
}

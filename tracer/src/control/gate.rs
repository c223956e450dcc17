//! A byte for each function, which tells its wrapper whether to record and by which clock. So the
//! hot path pays for pauses and filters with the one test that it would make of the clock anyway.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use xputrace_format::settings::Api;

use crate::calls::{self, FUNCTION_COUNT};
use crate::os::{clock, memory};
use crate::session::Session;
use crate::settings;

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Gate(u8);

/// A page of its own, since a forked child must find it unset. The last gate is for all functions
/// that the table lacks.
#[repr(align(4096))]
struct Page([AtomicU8; FUNCTION_COUNT + 1]);

static GATES: Page = Page([const { AtomicU8::new(Gate::UNSET.0) }; FUNCTION_COUNT + 1]);

impl Gate {
    /// No session has begun, or none of our threads is there to end a pause.
    pub const UNSET: Self = Self(0);
    /// The call is recorded, by the cycle counter.
    pub const OPEN: Self = Self(1);
    const OPEN_BY_SYSTEM_CLOCK: Self = Self(2);
    pub const OPEN_WITH_STACK: Self = Self(3);
    /// The call is not recorded, though the work that it submits may be.
    const FILTERED: Self = Self(4);
    pub const PAUSED: Self = Self(5);

    #[inline(always)]
    pub fn of(function: u32) -> Self {
        Self(GATES.0[FUNCTION_COUNT.min(function as usize)].load(Relaxed))
    }

    #[inline(always)]
    pub fn is_shut(self) -> bool {
        self.0 >= Self::FILTERED.0
    }

    /// Whether a wait or poll has nothing to tell the tracer, as no command is outstanding.
    #[inline(always)]
    pub fn is_at_rest(self) -> bool {
        self == Self::PAUSED && Session::existing().is_some_and(|it| !it.timing.may_have_work())
    }
}

pub(crate) fn unset_all() {
    GATES.0.iter().for_each(|gate| gate.store(Gate::UNSET.0, Relaxed));
}

/// What the gates are while nothing is paused.
pub(super) struct Gates(Vec<Gate>);

impl Default for Gates {
    /// The clock must have been chosen.
    fn default() -> Self {
        const { assert!(size_of::<Page>() == memory::PAGE_BYTES) };
        // SAFETY: the page is a whole one, and may be all zero.
        unsafe { memory::wipe_in_children(std::ptr::NonNull::from(&GATES).cast()) };
        let open = if clock::is_cycle_counter() { Gate::OPEN } else { Gate::OPEN_BY_SYSTEM_CLOCK };
        let is_filtered = xputrace_format::capture::Selection::of(settings()).filters_calls();
        let stacks = &settings().stacks.0;
        let gate = |function| {
            let name = || {
                if function < FUNCTION_COUNT { calls::name(function) } else { c"" }
                    .to_string_lossy()
            };
            if is_filtered && !settings().admits_function(api_of(function), &name()) {
                Gate::FILTERED
            } else if !stacks.is_empty() && stacks.matches(&name()) {
                Gate::OPEN_WITH_STACK
            } else {
                open
            }
        };
        Self((0..=FUNCTION_COUNT).map(gate).collect())
    }
}

impl Gates {
    pub fn set(&self, is_paused: bool) {
        for (gate, &running) in GATES.0.iter().zip(&self.0) {
            gate.store(if is_paused { Gate::PAUSED } else { running }.0, Relaxed);
        }
    }
}

pub(crate) fn api_of(function: usize) -> Api {
    if function >= FUNCTION_COUNT || crate::npu::tables::has_function(function) {
        return Api::Npu;
    }
    match calls::api(function) {
        crate::Api::OpenCl => Api::OpenCl,
        crate::Api::LevelZero => Api::LevelZero,
        crate::Api::Media => Api::Media,
    }
}

//! Which device commands are timed, which are only counted, and which are left out.

use std::hash::{DefaultHasher, Hash, Hasher};

use xputrace_format::LabelId;
use xputrace_format::note::{Category, Label};
use xputrace_format::settings::{Api, DeviceTiming};

use crate::recorder::Call;
use crate::settings;
use crate::sync::Lock;

/// So many of each kernel's launches come before its windows: a cold one, and one that can stand
/// for the rest if there are too few for a sample.
const ALWAYS_TIMED: u64 = 2;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fate {
    Timed,
    Counted,
    Omitted,
}

pub(crate) struct Selector {
    is_selective: bool,
    /// By the id of their label, less one.
    commands: Lock<Vec<Commands>>,
}

enum Commands {
    Always(Fate),
    Sampled { seed: u64, window: u64, launches: u64, next_timed: u64 },
}

impl Default for Selector {
    fn default() -> Self {
        let selection = xputrace_format::capture::Selection::of(settings());
        let is_selective = selection.filters_commands() || selection.timed_one_in.is_some();
        Self { is_selective, commands: Lock::default() }
    }
}

/// If not, queues and events need no timestamps.
pub(crate) fn may_time(api: Api) -> bool {
    let settings = settings();
    let hashes_transfers = settings.checksums && api != Api::Npu;
    settings.admits_api(api) && (settings.device_timing != DeviceTiming::None || hashes_transfers)
}

impl Selector {
    /// For each label, in the order of their ids.
    pub fn add(&self, label: &Label) {
        if self.is_selective {
            self.commands.lock().push(Commands::of(label));
        }
    }

    /// Whether [`fate`](Self::fate) needs asking.
    #[inline(always)]
    pub fn times_all(&self, call: Call) -> bool {
        !self.is_selective && !call.is_paused
    }

    /// Of one execution, which `call` submits.
    #[inline(always)]
    pub fn fate(&self, call: Call, api: Api, label: LabelId) -> Fate {
        match (call.is_paused, self.is_selective) {
            (false, false) => Fate::Timed,
            (true, _) => Fate::Omitted,
            (false, true) => self.with(api, label, Commands::next).unwrap_or(Fate::Omitted),
        }
    }

    /// Of a command that is put in a list, to be run later.
    #[inline(always)]
    pub fn is_never_timed(&self, api: Api, label: LabelId) -> bool {
        let is_never = |it: &mut _| matches!(it, Commands::Always(Fate::Counted | Fate::Omitted));
        self.is_selective && self.with(api, label, is_never).unwrap_or(true)
    }

    #[inline(never)]
    fn with<T>(&self, api: Api, label: LabelId, ask: impl Fn(&mut Commands) -> T) -> Option<T> {
        let index = (label.0 as usize).checked_sub(1).filter(|_| settings().admits_api(api))?;
        self.commands.lock().get_mut(index).map(ask)
    }
}

impl Commands {
    fn of(label: &Label) -> Self {
        let settings = settings();
        match settings.device_timing {
            _ if label.category.is_kernel() && !settings.admits_kernel(&label.name) => {
                Self::Always(Fate::Omitted)
            }
            // A transfer is hashed when its end is seen.
            _ if settings.checksums && label.category == Category::Transfer => {
                Self::Always(Fate::Timed)
            }
            DeviceTiming::All => Self::Always(Fate::Timed),
            DeviceTiming::None => Self::Always(Fate::Counted),
            DeviceTiming::OneIn(window) => Self::sampled(hash(&label.name), window.into()),
        }
    }

    fn sampled(seed: u64, window: u64) -> Self {
        Self::Sampled { seed, window, launches: 0, next_timed: 0 }
    }

    /// One launch of each window is timed. Which one varies, since a fixed stride could keep step
    /// with the program's loop. It is the same in each run, so that `diff` compares like with like.
    fn next(&mut self) -> Fate {
        let (seed, window, launch, next_timed) = match self {
            Self::Always(fate) => return *fate,
            Self::Sampled { seed, window, launches, next_timed } => {
                (*seed, *window, std::mem::replace(launches, *launches + 1), next_timed)
            }
        };
        let Some(launch) = launch.checked_sub(ALWAYS_TIMED) else {
            return Fate::Timed;
        };
        if launch.is_multiple_of(window) {
            *next_timed = launch + hash((seed, launch)) % window;
        }
        if launch == *next_timed { Fate::Timed } else { Fate::Counted }
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_launch_of_each_window_is_timed_and_no_phase_of_a_loop_is_favoured() {
        let (mut commands, mut phases) = (Commands::sampled(7, 10), [0; 10]);
        assert!((0..ALWAYS_TIMED).all(|_| commands.next() == Fate::Timed));
        for _ in 0..10_000 {
            let timed = Vec::from_iter((0..10).filter(|_| commands.next() == Fate::Timed));
            assert_eq!(timed.len(), 1);
            phases[timed[0]] += 1;
        }
        assert!(phases.iter().all(|count| (900..1100).contains(count)), "{phases:?}");
    }
}

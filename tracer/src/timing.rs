//! What device timing has in common across APIs: ids, labels, and the thread that collects times.

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::*};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use xputrace_format::note::{Category, Device, Label, Note, Queue};
use xputrace_format::{DeviceId, LabelId, QueueId};

use crate::calls::{self, FUNCTION_COUNT};
use crate::control::selection::Selector;
use crate::guard::guarded;
use crate::os::{process, threads};
use crate::recorder::record_note;
use crate::session::Session;
use crate::sync::Lock;
use crate::{Handle, level_zero, npu, opencl, stack};

/// How often the collector looks while commands are finishing, and at most while none is.
const BUSY_PERIOD: Duration = Duration::from_millis(2);
const QUIET_PERIOD: Duration = Duration::from_millis(20);
/// It looks past unfinished commands this often, and ends after so long with nothing to wait for.
const THOROUGH_PERIOD: Duration = Duration::from_secs(1);
/// How long a thread of the program waits for the collector, which may be stuck in the driver.
pub(crate) const PATIENCE: Duration = Duration::from_millis(500);
/// Collecting one command costs about a hundredth of this.
const TICKS_PER_COLLECTED: u64 = 1 << 16;
/// A note must fit in one record, even if each byte of its text has to be escaped.
const MAX_NAME_BYTES: usize = 64 << 10;

/// From the start of `exit` on, drivers may be torn down, and are called only when the program
/// has just done so itself.
static IS_EXITING: AtomicBool = AtomicBool::new(false);

/// The arguments that tell what a command is and how much it has to do.
#[derive(Clone, Copy)]
pub(crate) enum Extent {
    None,
    Bytes(u64),
    /// A kernel whose launch shape is not among the arguments.
    Kernel(Handle),
    Range {
        kernel: Handle,
        dimensions: u32,
        global: *const u64,
        group: *const u64,
    },
    /// Bytes, rows and slices.
    Box(*const u64),
    Image {
        image: Handle,
        region: *const u64,
    },
    /// Without `size`, the kernel's own group size holds.
    Groups {
        kernel: Handle,
        counts: *const [u32; 3],
        size: *const [u32; 3],
    },
    /// Without a region, the whole image.
    ImageRegion {
        image: Handle,
        region: *const ze_sys::ze_image_region_t,
    },
    CopyRegion(*const ze_sys::ze_copy_region_t),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effort {
    /// At most this many commands, up to each queue's first unfinished one.
    UpTo(usize),
    /// As [`FINISHED`](Self::FINISHED), and past commands that have failed.
    Ended,
    /// Also those that have overtaken an unfinished one.
    Thorough,
}

impl Effort {
    pub const FINISHED: Self = Self::UpTo(usize::MAX);

    pub fn limit(self) -> usize {
        if let Self::UpTo(most) = self { most } else { usize::MAX }
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Harvest {
    pub collected: usize,
    pub has_pending: bool,
}

impl Harvest {
    fn and(self, other: Self) -> Self {
        Self {
            collected: self.collected + other.collected,
            has_pending: self.has_pending || other.has_pending,
        }
    }
}

pub(crate) fn is_exiting() -> bool {
    IS_EXITING.load(Relaxed)
}

pub(crate) struct Timing {
    pub opencl: opencl::State,
    pub level_zero: Lock<level_zero::State>,
    pub npu: Lock<npu::State>,
    pub selector: Selector,
    labels: Lock<FxHashMap<Label, LabelId>>,
    /// Zero until the function has made a command.
    function_labels: [AtomicU32; FUNCTION_COUNT],
    devices: AtomicU32,
    queues: AtomicU32,
    collector_runs: AtomicBool,
    has_exit_handler: AtomicBool,
    /// Held while the collector is in a driver.
    collecting: Lock<()>,
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            opencl: opencl::State::default(),
            level_zero: Lock::default(),
            npu: Lock::default(),
            selector: Selector::default(),
            labels: Lock::default(),
            function_labels: [const { AtomicU32::new(0) }; FUNCTION_COUNT],
            devices: AtomicU32::new(0),
            queues: AtomicU32::new(0),
            collector_runs: AtomicBool::new(false),
            has_exit_handler: AtomicBool::new(false),
            collecting: Lock::default(),
        }
    }
}

impl Timing {
    /// Gives the device its id, and notes it.
    pub fn add_device(&self, device: Device) -> DeviceId {
        // Its loader or driver may be new, with exit handlers that would run before ours.
        if self.has_exit_handler.load(Relaxed) {
            process::at_exit(collect_at_exit);
        }
        let id = DeviceId(self.devices.fetch_add(1, Relaxed));
        record_note(&Note::Device(Device { id, ..device }));
        id
    }

    pub fn add_queue(&self, device: DeviceId, handle: Handle, kind: &str) -> QueueId {
        let id = QueueId(self.queues.fetch_add(1, Relaxed));
        record_note(&Note::Queue(Queue {
            id,
            device,
            handle: handle.0 as u64,
            kind: kind.to_owned(),
        }));
        id
    }

    pub fn label(&self, category: Category, name: &[u8]) -> LabelId {
        self.label_with_facts(Label { category, ..Label::default() }, name)
    }

    /// `label` lacks its id and name.
    pub fn label_with_facts(&self, mut label: Label, name: &[u8]) -> LabelId {
        for piece in name[..name.len().min(MAX_NAME_BYTES)].utf8_chunks() {
            label.name += piece.valid();
            label.name.extend(piece.invalid().escape_ascii().map(char::from));
        }
        let mut labels = self.labels.lock();
        let id = LabelId(labels.len() as u32 + 1);
        *labels.entry(label).or_insert_with_key(|label| {
            self.selector.add(label);
            record_note(&Note::Label(Label { id, ..label.clone() }));
            id
        })
    }

    /// For a command that is no kernel.
    #[inline]
    pub fn command_label(&self, context: calls::Context, category: Category) -> LabelId {
        let of_copy = |route| crate::facts::memory::label(context.function, category, route);
        let label = context.route.and_then(of_copy);
        label.unwrap_or_else(|| self.function_label(context.function, category))
    }

    #[inline]
    pub fn function_label(&self, function: usize, category: Category) -> LabelId {
        match self.function_labels[function].load(Relaxed) {
            0 => {
                let id = self.label(category, calls::name(function).to_bytes());
                self.function_labels[function].store(id.0, Relaxed);
                id
            }
            id => LabelId(id),
        }
    }

    /// False from a second after the last command was collected.
    #[inline(always)]
    pub fn may_have_work(&self) -> bool {
        self.collector_runs.load(Relaxed) || npu::runs::HAS_PARKED.load(Relaxed) || is_exiting()
    }

    /// To be called after a command has been put, under a lock, where `collect` finds it.
    #[inline]
    pub fn expect_work(&'static self) {
        if !self.collector_runs.load(Relaxed) {
            self.start_collector();
        }
    }

    #[cold]
    fn start_collector(&'static self) {
        if IS_EXITING.load(Relaxed) || self.collector_runs.swap(true, Relaxed) {
            return;
        }
        // The driver has registered its own handlers by now, so ours runs before them.
        if !self.has_exit_handler.swap(true, Relaxed) {
            process::at_exit(collect_at_exit);
        }
        if let Err(error) = threads::spawn("xputrace-device", || self.run_collector()) {
            process::say(format_args!(
                "device times are collected only at exit: cannot start a thread: {error}"
            ));
        }
    }

    fn run_collector(&self) {
        let (mut period, mut last_thorough, mut last_busy) =
            (BUSY_PERIOD, Instant::now(), Instant::now());
        loop {
            std::thread::sleep(period);
            let _collecting = self.collecting.lock();
            if IS_EXITING.load(Relaxed) {
                return;
            }
            let mut effort = Effort::FINISHED;
            if last_thorough.elapsed() >= THOROUGH_PERIOD {
                (effort, last_thorough) = (Effort::Thorough, Instant::now());
            }
            let harvest = if effort != Effort::Thorough && self.opencl.is_collected_by_waits() {
                period = QUIET_PERIOD;
                Harvest { has_pending: true, ..self.collect_level_zero(effort) }
            } else {
                self.collect(effort)
            };
            level_zero::devices::synchronise_clocks(self, false);
            period = if harvest.collected > 0 { BUSY_PERIOD } else { QUIET_PERIOD.min(period * 2) };
            if harvest.collected > 0 || harvest.has_pending {
                last_busy = Instant::now();
            } else if last_busy.elapsed() >= THOROUGH_PERIOD {
                // Whoever adds a command now either sees this store, or is seen by the next look.
                self.collector_runs.store(false, Relaxed);
                if !self.collect(effort).has_pending || self.collector_runs.swap(true, Relaxed) {
                    return;
                }
            }
        }
    }

    /// As `collect`, but it waits for another thread that is doing the same.
    pub fn collect_patiently(&self, effort: Effort) {
        self.opencl.collect(effort, PATIENCE);
        level_zero::collect(self, effort);
    }

    /// Records the commands that have finished. It never waits for a device.
    fn collect(&self, effort: Effort) -> Harvest {
        self.opencl.collect(effort, Duration::ZERO).and(self.collect_level_zero(effort))
    }

    fn collect_level_zero(&self, effort: Effort) -> Harvest {
        let harvest = level_zero::collect(self, effort).and(npu::runs::collect(self));
        harvest.and(level_zero::queries::collect(self))
    }
}

extern "C" fn collect_at_exit(_: *mut c_void) {
    let Some(timing) = Session::of_this_process().map(|session| &session.timing) else {
        return;
    };
    if IS_EXITING.swap(true, Relaxed) {
        return;
    }
    guarded(|| {
        if let Some(_collecting) = timing.collecting.lock_within(PATIENCE) {
            timing.collect(Effort::Thorough);
            level_zero::devices::synchronise_clocks(timing, true);
        }
    });
    stack::note_libraries();
}

/// A call that blocked for long pays a hundredth more to collect what it waited for, so that a
/// crash soon after finds those times recorded.
#[inline(always)]
pub(crate) fn after_call(ticks: u64) {
    #[cold]
    fn collect(effort: Effort) {
        let timing = Session::existing().map(|session| &session.timing);
        let is_safe =
            |timing: &&Timing| timing.opencl.may_collect_in_any_call() || IS_EXITING.load(Relaxed);
        guarded(|| timing.filter(is_safe).map(|timing| timing.collect(effort)));
    }
    if IS_EXITING.load(Relaxed) {
        collect(Effort::FINISHED);
    } else if ticks >= TICKS_PER_COLLECTED {
        collect(Effort::UpTo((ticks / TICKS_PER_COLLECTED) as usize));
    }
}

//! The thread that reads streamers, and asks the helper for sysman's readings.

use std::ffi::c_void;
use std::fmt::Display;
use std::io;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use xputrace_format::CounterSetId;
use xputrace_format::counters::{CounterSet, Row, SAMPLER_THREAD, Sample};

use super::streams::Stream;
use super::sysman::{Greeting, Readings};
use super::{
    ANSWER_LIMIT, GAVE_WAY, SYSMAN_JOB, add_set, complain, complain_of_driver, start_helper,
};
use crate::control::PauseWatch;
use crate::guard::{guarded, is_broken};
use crate::level_zero::devices;
use crate::os::helper::{Helper, NO_ANSWER};
use crate::os::{clock, process, threads};
use crate::recorder::record_counters;
use crate::session::Session;
use crate::sync::Lock;
use crate::timing::PATIENCE;
use crate::{Dispatch, Handle, settings};

/// Between two reads of a streamer, and by default between two of sysman's samples.
const ROUND: Duration = Duration::from_millis(100);
/// The exit waits this long for a reading that has begun, and as long for the last.
const EXIT_LIMIT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Sampler {
    /// The two have a lock each, so that a slow sensor keeps no thread of the program's waiting.
    streams: Lock<Streams>,
    sensors: Lock<Option<Sensors>>,
    /// Each card's set, and how many counters it has. It is set once sysman has been tried.
    cards: OnceLock<Vec<(CounterSetId, usize)>>,
    has_thread: OnceLock<()>,
}

#[derive(Default)]
struct Streams {
    open: Vec<Stream>,
    tried: Vec<Handle>,
    have_ended: bool,
}

struct Sensors {
    helper: Helper,
    pauses: PauseWatch,
}

impl Sampler {
    /// Returns once the first readings have been taken, so that none of the program's work is missed.
    pub fn start_sysman(&'static self) {
        self.cards.get_or_init(|| match Sensors::start() {
            Ok((sensors, sets)) => {
                *self.sensors.lock() = Some(sensors);
                self.start_thread();
                let add = |set: CounterSet| {
                    let width = set.counters.len();
                    Some((add_set(set)?, width))
                };
                sets.into_iter().filter_map(add).collect()
            }
            Err(why) => {
                complain(&format!("tracing without sysman: {why}"));
                Vec::new()
            }
        });
    }

    pub fn start_stream(&'static self, next: &'static Dispatch, device: Handle) -> Option<()> {
        let identity = devices::identity(next, device)?;
        let mut streams = self.streams.lock();
        (!streams.have_ended && !streams.tried.contains(&device)).then_some(())?;
        streams.tried.push(device);
        match Stream::open(next, device, identity) {
            Ok(stream) => streams.open.push(stream),
            Err(why) => complain_of_driver(&format!("some metrics are missing: {why}")),
        }
        (!streams.open.is_empty()).then(|| self.start_thread())
    }

    pub fn end_streams(&self) {
        if !self.streams.lock().end() {
            complain(GAVE_WAY);
        }
    }

    fn start_thread(&'static self) {
        // Each time, so that it runs before the handlers of a driver that has been loaded since.
        process::at_exit(finish);
        self.has_thread.get_or_init(|| {
            if let Err(error) = threads::spawn(SAMPLER_THREAD, || self.run()) {
                complain(&format!(
                    "counters are read only at exit: cannot start a thread: {error}"
                ));
            }
        });
    }

    fn run(&self) {
        let period = settings().counter_period.filter(|_| settings().sysman).unwrap_or(ROUND);
        let (period, mut last_sample) = (period.max(Duration::from_millis(1)), Instant::now());
        while !is_broken() {
            std::thread::sleep(period.min(ROUND));
            self.streams.lock().read();
            if last_sample.elapsed() >= period {
                last_sample = Instant::now();
                self.sample(&mut self.sensors.lock(), ANSWER_LIMIT);
            }
            // This thread must not keep alive a process whose own threads have all ended.
            let is_alone = Session::existing().is_some_and(|session| session.rings.in_use() <= 1);
            if is_alone && threads::has_main_thread_ended() && !crate::timing::is_exiting() {
                return;
            }
        }
    }

    fn sample(&self, sensors: &mut Option<Sensors>, patience: Duration) {
        if let Some((open, cards)) = sensors.as_mut().zip(self.cards.get())
            && let Err(why) = open.sample(cards, patience)
        {
            *sensors = None;
            self.give_up_sensors(why);
        }
    }

    /// An unread sample keeps the energy so far from passing for that of the whole run.
    fn give_up_sensors(&self, why: impl Display) {
        complain(&format!("sysman's samples end early: {why}"));
        for &(set, width) in self.cards.get().into_iter().flatten() {
            let (end, values) = (clock::now(), vec![f64::NAN; width]);
            record_counters(&Row::Sample(Sample { set, end, values, ..Sample::default() }));
        }
    }
}

impl Streams {
    fn read(&mut self) {
        let has_failed = |stream: &mut Stream| {
            stream.read().inspect_err(|why| complain(&format!("metrics end early: {why}"))).is_err()
        };
        self.open.extract_if(.., has_failed).for_each(Stream::close);
    }

    /// Tells whether they had ended before.
    fn end(&mut self) -> bool {
        // The latest work is in a report that the device has yet to write.
        self.open.iter().map(Stream::period).max().into_iter().for_each(std::thread::sleep);
        self.read();
        self.open.drain(..).for_each(Stream::close);
        std::mem::replace(&mut self.have_ended, true)
    }
}

impl Sensors {
    fn start() -> io::Result<(Self, Vec<CounterSet>)> {
        let helper = start_helper(SYSMAN_JOB)?;
        let greeting: Greeting = serde_json::from_slice(&helper.answer(ANSWER_LIMIT)?)?;
        Ok((Self { helper, pauses: PauseWatch::default() }, greeting.map_err(io::Error::other)?))
    }

    fn sample(&mut self, cards: &[(CounterSetId, usize)], patience: Duration) -> io::Result<()> {
        let end = clock::now();
        let (length_ns, readings): Readings = serde_json::from_slice(&self.helper.ask(patience)?)?;
        if !self.pauses.has_recorded() {
            return Ok(());
        }
        for (&(set, _), values) in cards.iter().zip(readings) {
            let values = values.into_iter().map(|value| value.unwrap_or(f64::NAN)).collect();
            record_counters(&Row::Sample(Sample {
                set,
                end,
                length_ns,
                values,
                ..Sample::default()
            }));
        }
        Ok(())
    }
}

extern "C" fn finish(_: *mut c_void) {
    if let Some(sampler) = Session::of_this_process().map(|session| &session.metrics.sampler) {
        guarded(|| {
            match sampler.sensors.lock_within(EXIT_LIMIT).map(|mut sensors| sensors.take()) {
                Some(mut sensors) => sampler.sample(&mut sensors, EXIT_LIMIT),
                None => sampler.give_up_sensors(NO_ANSWER),
            }
            sampler.streams.lock_within(PATIENCE).map(|mut streams| streams.end());
        });
    }
}

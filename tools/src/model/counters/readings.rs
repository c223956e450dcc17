//! A process's samples of counters, on the trace's clock.

use std::collections::BTreeMap;

use xputrace_format::counters::{Card, CounterSet, Kind, Row, SAMPLER_THREAD, Sample, Source};
use xputrace_format::{CounterSetId, DeviceId, DeviceTicks, LabelId};

use crate::model::device_clock::{Counter, DeviceClock};
use crate::model::{BatchReader, Process, Time};

/// Intel's GPUs count a report's length.
const LENGTH_COUNTER: &str = "GpuTime";
/// A stamp that is further from where the host puts its sample is not on the device's clock.
const MAX_DISAGREEMENT_NANOS: u64 = 1_000_000_000;

pub struct Reading<'p, 'v> {
    pub set: &'p CounterSet,
    /// A query's kernel.
    pub label: LabelId,
    pub end: Time,
    pub length_ns: u64,
    /// In the order of the set's counters. NaN if one could not be read.
    pub values: &'v [f64],
}

impl Process {
    /// Those of a set that is sampled over time come in order. Returns how many the driver dropped.
    pub fn for_each_reading<'p>(
        &'p self,
        mut visit: impl FnMut(Reading<'p, '_>),
    ) -> BTreeMap<CounterSetId, u64> {
        let (definitions, mut dropped) = (self.definitions(), BTreeMap::<_, u64>::new());
        let sets = &definitions.counter_sets;
        let has_streams = sets.values().any(|set| set.source == Source::Stream);
        let clocks = if has_streams { self.device_clocks() } else { BTreeMap::new() };
        let chunks =
            self.file.chunks().iter().filter(|it| it.has_device_records() && !sets.is_empty());
        let (mut chunks, mut reader) = (Vec::from_iter(chunks), BatchReader::default());
        // Another thread takes only the last samples.
        chunks.sort_by_key(|it| {
            definitions.threads.get(&it.thread()).is_none_or(|name| name != SAMPLER_THREAD)
        });
        for chunk in chunks {
            let records = reader.with(self, |reader| reader.device_records(chunk));
            for row in self.findings.or_empty(chunk, records).counter_rows() {
                match row {
                    Row::Sample(sample) => {
                        if let Some(set) = sets.get(&sample.set)
                            && Some(sample.end) >= definitions.discarded_until()
                        {
                            visit(self.reading(set, &sample, &clocks));
                        }
                    }
                    Row::Dropped { set, count } => {
                        let sum = dropped.entry(set).or_default();
                        *sum = sum.saturating_add(count);
                    }
                }
            }
        }
        self.findings.lock().dropped_samples =
            dropped.values().copied().fold(0, u64::saturating_add);
        dropped
    }

    /// What a set's counters belong to.
    pub fn card(&self, set: &CounterSet) -> Card {
        let device = set.device.and_then(|id| self.definitions().devices.get(&id)).cloned();
        let of_device =
            device.map(|it| Card { name: it.name, uuid: it.uuid, pci_address: it.pci_address });
        set.card.clone().or(of_device).unwrap_or_default()
    }

    fn reading<'p, 'v>(
        &self,
        set: &'p CounterSet,
        sample: &'v Sample,
        clocks: &BTreeMap<DeviceId, DeviceClock>,
    ) -> Reading<'p, 'v> {
        let (mut length, mut stamp) = (None, None);
        for (counter, &value) in set.counters.iter().zip(&sample.values) {
            if counter.kind == Kind::Timestamp {
                stamp = stamp.or(Some(value));
            } else if counter.name == LENGTH_COUNTER && value >= 0.0 {
                length = Some(value as u64);
            }
        }
        let by_host = Time(self.time(sample.end).0.saturating_sub_unsigned(sample.earlier_ns));
        let by_device = || {
            let device = self.definitions().devices.get(&set.device?)?;
            // A report has 32 bits of a counter that may run twice as fast as the device's.
            let narrow =
                Counter::new(device.ticks_per_second, device.valid_bits.min(32).checked_sub(1)?)?;
            let ticks = DeviceTicks(narrow.ticks(stamp? as i128 + 1) as u64);
            let end = clocks.get(&device.id)?.time_near(narrow, ticks, by_host);
            (end.0.abs_diff(by_host.0) <= MAX_DISAGREEMENT_NANOS.saturating_add(sample.length_ns))
                .then_some(end)
        };
        Reading {
            set,
            label: sample.label,
            end: by_device().unwrap_or(by_host),
            length_ns: length.unwrap_or(sample.length_ns),
            values: &sample.values,
        }
    }
}

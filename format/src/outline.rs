//! What a chunk is about, so that a reader can tell whether it needs the rest.
//!
//! ```text
//! first tick, last tick (each a u64), a count of functions, their ids (each a u32),
//! a count (u32) of halves of ranges, their starts (each a u64, doubled, and plus one for an end)
//! ```

use crate::{DeviceRecord, FunctionId, HostTicks, Malformed};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outline {
    /// The earliest submission of the commands that its device records are about, and the latest
    /// time at which one was seen to end. It encloses its readings of device clocks too.
    pub device_span: Option<(HostTicks, HostTicks)>,
    /// Those that its events call.
    pub functions: Vec<FunctionId>,
    /// The start of each range that it has only half of, and whether that half is the end.
    pub range_halves: Vec<(HostTicks, bool)>,
}

impl Outline {
    #[inline(always)]
    pub(crate) fn add(&mut self, record: &DeviceRecord) {
        let (from, to) = match *record {
            DeviceRecord::Submitted(command)
            | DeviceRecord::Untimed(command, _)
            | DeviceRecord::Unsampled(command, _) => {
                (command.submitted_by.at, command.submitted_by.at)
            }
            DeviceRecord::Finished(done) => (done.command.submitted_by.at, done.seen),
            DeviceRecord::Bounded(done) => (done.command.submitted_by.at, done.seen),
            DeviceRecord::ClockSync(sync) => (sync.before, sync.after),
            DeviceRecord::Media(operation) => {
                let at = operation.submitted_by.at;
                (at, operation.end.map_or(at, |end| end.at))
            }
            _ => return,
        };
        let (first, last) = self.device_span.unwrap_or((from, from));
        self.device_span = Some((first.min(from), last.max(from).max(to)));
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        let (first, last) = self.device_span.map_or((1, 0), |(first, last)| (first.0, last.0));
        out.extend([first, last].map(u64::to_le_bytes).as_flattened());
        out.extend((self.functions.len() as u32).to_le_bytes());
        out.extend(self.functions.iter().flat_map(|function| function.0.to_le_bytes()));
        let word = |&(start, is_end): &(HostTicks, bool)| start.0 << 1 | u64::from(is_end);
        out.extend((self.range_halves.len() as u32).to_le_bytes());
        out.extend(self.range_halves.iter().map(word).flat_map(u64::to_le_bytes));
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let decode = || {
            let (first, bytes) = bytes.split_first_chunk()?;
            let (last, bytes) = bytes.split_first_chunk()?;
            let [first, last] = [*first, *last].map(u64::from_le_bytes).map(HostTicks);
            let (ids, bytes) = split_list(bytes)?;
            let halves = if bytes.is_empty() { &[] } else { split_list(bytes)?.0 };
            let (ids, halves) = (ids.iter(), halves.iter().map(|&word| u64::from_le_bytes(word)));
            Some(Self {
                device_span: (first <= last).then_some((first, last)),
                functions: ids.map(|&id| FunctionId(u32::from_le_bytes(id))).collect(),
                range_halves: halves.map(|word| (HostTicks(word >> 1), word & 1 == 1)).collect(),
            })
        };
        decode().ok_or(Malformed("an outline ends early"))
    }
}

/// The items after a count, and what follows them.
fn split_list<const N: usize>(bytes: &[u8]) -> Option<(&[[u8; N]], &[u8])> {
    let (count, bytes) = bytes.split_first_chunk()?;
    let items = bytes.as_chunks().0.get(..u32::from_le_bytes(*count) as usize)?;
    Some((items, &bytes[items.len() * N..]))
}

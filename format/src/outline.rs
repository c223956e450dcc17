//! What a chunk is about, so that a reader can tell whether it needs the rest.
//!
//! ```text
//! first tick, last tick (each a u64), a count of functions, their ids (each a u32)
//! ```

use crate::{DeviceRecord, FunctionId, HostTicks, Malformed};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outline {
    /// The earliest submission of the commands that its device records are about, and the latest
    /// time at which one was seen to end. It encloses its readings of device clocks too.
    pub device_span: Option<(HostTicks, HostTicks)>,
    /// Those that its events call.
    pub functions: Vec<FunctionId>,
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
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let decode = || {
            let (first, bytes) = bytes.split_first_chunk()?;
            let (last, bytes) = bytes.split_first_chunk()?;
            let [first, last] = [*first, *last].map(u64::from_le_bytes).map(HostTicks);
            let (count, ids) = bytes.as_chunks().0.split_first()?;
            let ids = ids.get(..u32::from_le_bytes(*count) as usize)?.iter();
            Some(Self {
                device_span: (first <= last).then_some((first, last)),
                functions: ids.map(|&id| FunctionId(u32::from_le_bytes(id))).collect(),
            })
        };
        decode().ok_or(Malformed("an outline ends early"))
    }
}

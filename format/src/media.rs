//! What a trace says of oneVPL and Media SDK: their statuses, and their asynchronous operations.
//!
//! An operation gets one row when it is submitted, and another if a wait sees it end. The second
//! repeats the first.

use crate::{HostTicks, Moment, ThreadId};

/// Values of `mfxStatus`. Those above zero are warnings.
pub mod status {
    pub const NULL_PTR: i32 = -2;
    pub const UNSUPPORTED: i32 = -3;
    pub const INVALID_HANDLE: i32 = -6;
    pub const NOT_INITIALIZED: i32 = -8;
    pub const NOT_FOUND: i32 = -9;
    pub const MORE_DATA: i32 = -10;
    pub const MORE_SURFACE: i32 = -11;
    pub const MORE_BITSTREAM: i32 = -18;
    pub const REALLOC_SURFACE: i32 = -22;
    pub const MORE_DATA_SUBMIT_TASK: i32 = -10000;
    pub const IN_EXECUTION: i32 = 1;
    pub const DEVICE_BUSY: i32 = 2;
    pub const PARTIAL_OUTPUT: i32 = 12;
    pub const VIDEO_PARAM_CHANGED: i32 = 3;

    /// Several errors only ask for more input or room, or end a list.
    pub fn is_failure(function: &str, status: i32) -> bool {
        match status {
            0.. | MORE_DATA | MORE_DATA_SUBMIT_TASK => false,
            MORE_SURFACE | MORE_BITSTREAM | REALLOC_SURFACE => false,
            NOT_FOUND => function != "MFXEnumImplementations",
            _ => true,
        }
    }

    /// Whether the call did its work, and so set its outputs.
    #[inline(always)]
    pub fn has_outputs(function: &str, status: i32) -> bool {
        match status {
            IN_EXECUTION | DEVICE_BUSY => false,
            // VPP has made one frame of several. A decoder has made none.
            MORE_SURFACE => function.starts_with("MFXVideoVPP"),
            // A decoder has then no frame as a rule, and this one has no sync point to tell by.
            VIDEO_PARAM_CHANGED => function != "MFXVideoDECODE_VPP_DecodeFrameAsync",
            _ => status >= 0,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    Decode = 1,
    /// One output channel of `MFXVideoDECODE_VPP_DecodeFrameAsync`.
    DecodeVpp = 2,
    Vpp = 3,
    Encode = 4,
    /// Media SDK's two halves of an encoder.
    Enc = 5,
    Pak = 6,
    /// A Media SDK plugin's own work, or a kind that a later release added.
    #[default]
    Other = 7,
}

/// The frames that an operation makes or, for an encoder, takes. Zero means not known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Frames {
    /// Four characters, the first in the lowest byte, as is `pixels`.
    pub codec: u32,
    pub pixels: u32,
    pub width: u16,
    pub height: u16,
}

/// Operations that are alike.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Stream {
    /// Counts a process's sessions from 1, as each is first put to work.
    pub session: u32,
    pub kind: Kind,
    pub frames: Frames,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Operation {
    pub stream: Stream,
    /// Counts a process's operations from zero.
    pub sequence: u64,
    pub submitted_by: Moment,
    pub end: Option<End>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct End {
    pub outcome: Outcome,
    pub seen_by: Moment,
    /// When that call returned.
    pub at: HostTicks,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The wait was for this operation.
    Awaited = 1,
    /// The wait was for a later one, which took this one's output.
    Chained = 2,
    Failed = 3,
}

impl Operation {
    /// The words that follow are zero for one that has no end.
    pub(crate) const SUBMISSION_WORDS: usize = 9;

    pub(crate) fn to_words(self) -> [u64; 13] {
        let (Stream { session, kind, frames }, call) = (self.stream, self.submitted_by);
        let [outcome, thread, start, end] =
            self.end.map_or([0; 4], |End { outcome, seen_by, at }| {
                [outcome as u64, seen_by.thread.0.into(), seen_by.at.0, at.0]
            });
        let [session, codec, pixels] = [session, frames.codec, frames.pixels].map(u64::from);
        let [width, height] = [frames.width, frames.height].map(u64::from);
        let (kind, submitter) = (kind as u64, call.thread.0.into());
        [
            session,
            kind,
            codec,
            pixels,
            width,
            height,
            self.sequence,
            submitter,
            call.at.0,
            outcome,
            thread,
            start,
            end,
        ]
    }

    pub(crate) fn from_words(
        submission: [u64; Self::SUBMISSION_WORDS],
        end: Option<[u64; 4]>,
    ) -> Self {
        let [session, kind, codec, pixels, width, height, sequence, thread, at] = submission;
        let moment = |thread, at| Moment { thread: ThreadId(thread as u32), at: HostTicks(at) };
        let kinds = [Kind::Decode, Kind::DecodeVpp, Kind::Vpp, Kind::Encode, Kind::Enc, Kind::Pak];
        let kind = kinds.into_iter().find(|&known| known as u64 == kind).unwrap_or_default();
        let frames = Frames {
            codec: codec as u32,
            pixels: pixels as u32,
            width: width as u16,
            height: height as u16,
        };
        let end = end.map(|[outcome, thread, start, end]| End {
            outcome: match outcome {
                1 => Outcome::Awaited,
                2 => Outcome::Chained,
                _ => Outcome::Failed,
            },
            seen_by: moment(thread, start),
            at: HostTicks(end),
        });
        let stream = Stream { session: session as u32, kind, frames };
        Self { stream, sequence, submitted_by: moment(thread, at), end }
    }
}

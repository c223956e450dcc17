//! The records in a ring: 64-bit words, of which the first is a [`Header`].
//!
//! | Tag | Header's payload | Further words |
//! |---|---|---|
//! | `Enter` | function id | start, then one word a parameter |
//! | `Exit`, `PollExit` | status | end, then the return value and what pointers led to |
//! | `Thread` | thread id | the time |
//! | `Note` | length in bytes | one JSON object |
//! | `Device` | row kind | the row |
//! | `Stall` | | start, end |
//! | `Loss` | | calls, device records |
//! | `Polls` | function id | the row, with start and end in place of gap and duration |
//! | `Awaited` | | a count, then the handles |
//! | `RangeBegin` | name | start; then, unless it is a mark, the thread if it may overlap, or zero |
//! | `RangeEnd` | name | start, end, the thread that began it if it may overlap, or zero |
//! | `Stack` | stack id | |

use crate::Malformed;

/// The longest record, header included.
pub const MAX_RECORD_WORDS: usize = u16::MAX as usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u16)]
pub enum Tag {
    Enter = 1,
    /// Ends the innermost open call of its function.
    Exit = 2,
    /// An exit whose call may be folded into a run of identical ones.
    PollExit = 3,
    /// The ring has a new owner from here on.
    Thread = 4,
    Note = 5,
    Device = 6,
    /// The thread waited for room in its ring.
    Stall = 7,
    /// Records were dropped here.
    Loss = 8,
    /// A run of polls that may yet grow. Only a checkpoint holds one.
    Polls = 9,
    /// What the innermost open call waits for. It is kept only if that call never returns.
    Awaited = 10,
    /// Also a mark.
    RangeBegin = 11,
    RangeEnd = 12,
    /// Where the innermost open call came from. It follows that call's entry.
    Stack = 13,
}

/// Bits 0 to 15: length in words. Bits 16 to 19: tag. Bits 20 to 31: an exit's mark. Bits 32 to 63: payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header(pub(crate) u64);

impl Header {
    #[inline(always)]
    pub const fn new(tag: Tag, words: usize, payload: u32) -> Self {
        debug_assert!(words <= MAX_RECORD_WORDS);
        Self(words as u64 | (tag as u64) << 16 | (payload as u64) << 32)
    }

    /// Marks an exit as that function's, since `longjmp` or an exception may have left calls inside
    /// it open.
    #[inline(always)]
    pub const fn marked(self, function: u32) -> Self {
        Self(self.0 | (mark(function) as u64) << 20)
    }

    /// Whether this exit can belong to that entry.
    pub(crate) fn ends(self, enter: Self) -> bool {
        [0, mark(enter.payload())].contains(&(self.0 as u32 >> 20))
    }

    #[inline(always)]
    pub const fn word(self) -> u64 {
        self.0
    }

    pub fn words(self) -> usize {
        usize::from(self.0 as u16)
    }

    pub fn payload(self) -> u32 {
        (self.0 >> 32) as u32
    }

    pub(crate) fn is(self, tag: Tag) -> bool {
        (self.0 >> 16) as u16 & TAG_MASK == tag as u16
    }

    pub(crate) fn tag(self) -> Result<Tag, Malformed> {
        use Tag::*;
        [
            Enter, Exit, PollExit, Thread, Note, Device, Stall, Loss, Polls, Awaited, RangeBegin,
            RangeEnd, Stack,
        ]
        .get(usize::from((self.0 >> 16) as u16 & TAG_MASK).wrapping_sub(1))
        .copied()
        .ok_or(Malformed("a ring record has an unknown tag"))
    }
}

const TAG_MASK: u16 = 0xf;

/// Never zero, which fits any function.
const fn mark(function: u32) -> u32 {
    function % 0xfff + 1
}

/// For records that cannot be stored: adds the calls and the device records that start in the first
/// `starts_within` words to `lost`, and returns how many words they took.
pub fn count(words: &[u64], starts_within: usize, lost: &mut [u64; 2]) -> Result<usize, Malformed> {
    let mut used = 0;
    while used < starts_within.min(words.len()) {
        let (header, body, _) = split_first(&words[used..]).ok_or(CUT_SHORT)?;
        let [calls, device_records] = match (header.tag()?, body) {
            (Tag::Enter, _) => [1, 0],
            (Tag::Device, _) => [0, 1],
            (Tag::Loss, &[calls, device_records]) => [calls, device_records],
            _ => [0, 0],
        };
        *lost = [lost[0] + calls, lost[1] + device_records];
        used += header.words();
    }
    Ok(used)
}

/// Those among whole records.
pub fn device_records(mut words: &[u64]) -> impl Iterator<Item = crate::DeviceRecord> {
    let records = std::iter::from_fn(move || {
        let (header, body, rest) = split_first(words)?;
        words = rest;
        Some((header, body))
    });
    let rows = records.filter(|(header, _)| header.is(Tag::Device));
    rows.filter_map(|(header, row)| crate::DeviceRecord::from_row(header.payload(), row))
}

pub(crate) const CUT_SHORT: Malformed = Malformed("a ring record is cut short");

/// Splits off the first record: its header, the words after the header, and what follows it.
#[inline]
pub(crate) fn split_first(words: &[u64]) -> Option<(Header, &[u64], &[u64])> {
    let header = Header(*words.first()?);
    let (record, rest) = words.split_at_checked(header.words())?;
    Some((header, record.get(1..)?, rest))
}

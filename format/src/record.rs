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

use crate::Malformed;

/// The longest record, header included.
pub const MAX_RECORD_WORDS: usize = u16::MAX as usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u16)]
pub enum Tag {
    Enter = 1,
    /// Ends the innermost open call.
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
}

/// Bits 0 to 15: length in words. Bits 16 to 31: tag. Bits 32 to 63: payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header(pub(crate) u64);

impl Header {
    #[inline(always)]
    pub const fn new(tag: Tag, words: usize, payload: u32) -> Self {
        debug_assert!(words <= MAX_RECORD_WORDS);
        Self(words as u64 | (tag as u64) << 16 | (payload as u64) << 32)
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
        (self.0 >> 16) as u16 == tag as u16
    }

    pub(crate) fn tag(self) -> Result<Tag, Malformed> {
        use Tag::*;
        [Enter, Exit, PollExit, Thread, Note, Device, Stall, Loss, Polls]
            .get(usize::from((self.0 >> 16) as u16).wrapping_sub(1))
            .copied()
            .ok_or(Malformed("a ring record has an unknown tag"))
    }
}

/// Splits off the first record: its header, the words after the header, and what follows it.
#[inline]
pub(crate) fn split_first(words: &[u64]) -> Option<(Header, &[u64], &[u64])> {
    let header = Header(*words.first()?);
    let (record, rest) = words.split_at_checked(header.words())?;
    Some((header, record.get(1..)?, rest))
}

//! How arguments lie in a call's words. The tracer writes by these rules, and the reader follows
//! them with the function's schema.
//!
//! First comes one word for each parameter that is a scalar or a pointer. A finished call goes on
//! with its return value, if that is not a status, and then with the contents of each struct
//! passed by value and of each pointer, in the order of the parameters.
//!
//! | Type | Words |
//! |---|---|
//! | scalar | one: sign- or zero-extended, or a float's bits |
//! | struct, array | those of each field or element |
//! | text, bytes, an answer, a kernel argument | a [`Count`] of bytes, then the bytes, padded |
//! | pointer | its address (a parameter's came earlier), a [`Count`], then each element |
//! | digest | as an element: size in bytes, then the XXH3 hash |
//! | property list | as elements: keys and values in turn |
//! | chain | as an element: `stype`, then 1 and that struct, or else 0 and the next link |

/// The word before a pointer's contents: bits 0 to 31 tell how many elements follow, and bits 32
/// to 63 how many more there were.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Count {
    pub stored: u32,
    pub omitted: u32,
}

impl Count {
    /// In place of a count: the pointer was null, or could not or must not be followed.
    pub const NOT_READ: u64 = u64::MAX;

    #[inline(always)]
    pub fn of(stored: usize, total: u64) -> Self {
        Self {
            stored: stored as u32,
            omitted: u32::try_from(total - stored as u64).unwrap_or(u32::MAX),
        }
    }

    #[inline(always)]
    pub fn word(self) -> u64 {
        u64::from(self.stored) | u64::from(self.omitted) << 32
    }

    pub fn from_word(word: u64) -> Option<Self> {
        (word != Self::NOT_READ)
            .then_some(Self { stored: word as u32, omitted: (word >> 32) as u32 })
    }
}

/// The word that holds up to eight bytes, padded with zeros.
#[inline]
pub fn word_of(bytes: &[u8]) -> u64 {
    match *bytes {
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        [a, b, c, d, e, f, g, h] => u64::from_le_bytes([a, b, c, d, e, f, g, h]),
        _ => bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

//! Where the values of a C type lie in memory: the part of the call table that capturing needs.

#[derive(Clone, Copy)]
pub(crate) enum Layout {
    /// Of this many bytes. Floats are stored as their bits.
    Unsigned(u8),
    Signed(u8),
    /// An index into [`STRUCTS`](crate::calls::STRUCTS).
    Struct(u16),
    Array(&'static Layout, u32),
    Chars(u32),
    Bytes(u32),
    Pointer(&'static Pointee),
}

/// What a pointer inside a struct or an array leads to.
pub(crate) enum Pointee {
    Many(Layout, Length),
    Text,
    Digest(Length),
    /// With the offset of the field that points to their sizes.
    Digests(Length, Option<u32>),
    /// The index into [`STRUCTS`](crate::calls::STRUCTS) for each `stype`.
    Chain(&'static [(u32, u16)]),
}

#[derive(Clone, Copy)]
pub(crate) enum Length {
    Fixed(u32),
    /// A field of the same struct: its offset and size.
    Field(u32, u8),
}

pub(crate) struct Struct {
    pub size: u32,
    pub fields: &'static [Field],
}

/// An offset, and what lies there.
pub(crate) type Field = (u32, Layout);

impl Layout {
    #[inline(always)]
    pub fn size(self) -> usize {
        match self {
            Self::Unsigned(size) | Self::Signed(size) => size.into(),
            Self::Struct(index) => crate::calls::STRUCTS[usize::from(index)].size as usize,
            Self::Array(element, length) => element.size_of_many(length),
            Self::Chars(size) | Self::Bytes(size) => size as usize,
            Self::Pointer(_) => 8,
        }
    }

    fn size_of_many(self, count: u32) -> usize {
        self.size() * count as usize
    }
}

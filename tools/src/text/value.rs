//! An argument's value as text.

use std::fmt::{self, Display, Formatter};
use std::io::Write;

use xputrace_format::Value;

use super::escape::Quoted;

/// On one line, and safe for a terminal.
pub struct Shown<'a>(pub &'a Value<'a>);

impl Shown<'_> {
    /// As [`Display`] does, but faster for the values that most calls have.
    #[inline]
    pub fn append_to(&self, out: &mut Vec<u8>) {
        let (word, least_digits) = match *self.0 {
            Value::Handle(word @ 1..) | Value::Address(word @ 1..) => (word, 1),
            Value::Bits { bits, bytes } => (bits, (2 * bytes.min(8)).max(1)),
            _ => return write!(out, "{self}").expect("writing to memory does not fail"),
        };
        let digits = least_digits.max(16 - word.leading_zeros() / 4);
        let (first, mut text) = (word << (64 - 4 * digits), *b"0x0000000000000000");
        for (pair, byte) in text[2..].chunks_exact_mut(2).zip(first.to_be_bytes()) {
            let digit = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
            pair.copy_from_slice(&[digit(byte >> 4), digit(byte & 15)]);
        }
        let end = out.len() + 2 + digits as usize;
        out.extend_from_slice(&text);
        out.truncate(end);
    }
}

impl Display for Shown<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self.0 {
            Value::Unsigned(number) => number.fmt(f),
            Value::Signed(number) => number.fmt(f),
            Value::Float(number) => write!(f, "{number:?}"),
            Value::Bool(truth) => truth.fmt(f),
            Value::Handle(0) | Value::Address(0) => f.write_str("NULL"),
            Value::Handle(address) | Value::Address(address) => write!(f, "{address:#x}"),
            Value::Named(name) => f.write_str(name),
            Value::Flags { names, unnamed } => {
                separated(f, "|", names, |f, name| f.write_str(name))?;
                match (names.is_empty(), unnamed) {
                    (true, 0) => f.write_str("0"),
                    (false, 0) => Ok(()),
                    (true, bits) => write!(f, "{bits:#x}"),
                    (false, bits) => write!(f, "|{bits:#x}"),
                }
            }
            Value::Text { bytes, omitted } => write!(f, "{}{}", Quoted(bytes), More(*omitted)),
            Value::Bytes { bytes, omitted } => {
                f.write_str("<")?;
                bytes.iter().try_for_each(|byte| write!(f, "{byte:02x}"))?;
                write!(f, ">{}", More(*omitted))
            }
            Value::Bits { bits, bytes } => {
                write!(f, "0x{bits:0digits$x}", digits = 2 * *bytes.min(&8) as usize)
            }
            Value::Digest { size, hash } => write!(f, "<{size} bytes, hash {hash:016x}>"),
            Value::List { items, omitted } => {
                f.write_str("[")?;
                separated(f, ", ", items, |f, item| Shown(item).fmt(f))?;
                write!(f, "]{}", More(*omitted))
            }
            Value::Struct { fields, .. } => {
                f.write_str("{")?;
                separated(f, ", ", fields, |f, (name, value)| {
                    write!(f, "{name}={}", Shown(value))
                })?;
                f.write_str("}")
            }
            Value::Properties(pairs) => {
                f.write_str("{")?;
                separated(f, ", ", pairs, |f, (key, value)| {
                    write!(f, "{}={value:#x}", Shown(key))
                })?;
                f.write_str("}")
            }
        }
    }
}

/// Says how much the tracer left out, if anything.
pub struct More(pub u32);

impl Display for More {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self.0 {
            0 => Ok(()),
            omitted => write!(f, "...({omitted} more)"),
        }
    }
}

fn separated<T>(
    f: &mut Formatter,
    separator: &str,
    items: &[T],
    write: impl Fn(&mut Formatter, &T) -> fmt::Result,
) -> fmt::Result {
    for (index, item) in items.iter().enumerate() {
        if index > 0 {
            f.write_str(separator)?;
        }
        write(f, item)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn appending_and_displaying_agree() {
        for word in (0..64).map(|shift| 0xfedc_ba98_7654_3210 >> shift).chain([0]) {
            let bits = [0, 1, 4, 8, 9].map(|bytes| Value::Bits { bits: word, bytes });
            for value in bits.iter().chain(&[Value::Handle(word), Value::Unsigned(word)]) {
                let mut out = b"x".to_vec();
                Shown(value).append_to(&mut out);
                assert_eq!(out, format!("x{}", Shown(value)).as_bytes());
            }
        }
    }
}

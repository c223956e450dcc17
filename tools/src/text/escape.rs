//! Keeps text from a trace from being anything but text.

use std::borrow::Cow;
use std::fmt::{self, Display, Formatter};

/// Text that cannot steer a terminal, start a line, or reorder what is around it.
pub struct Escaped<'a>(pub &'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let mut rest = self.0;
        while let Some((at, found)) = rest.char_indices().find(|&(_, c)| steers(c)) {
            write!(f, "{}{}", &rest[..at], found.escape_default())?;
            rest = &rest[at + found.len_utf8()..];
        }
        f.write_str(rest)
    }
}

fn steers(c: char) -> bool {
    // Line separators, and the marks, overrides and isolates of bidirectional text.
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// In quotes if a shell would need them.
pub fn shell_word(word: &str) -> Cow<'_, str> {
    shlex::try_quote(word).unwrap_or(Cow::Borrowed(word))
}

/// Bytes as text, with `\xNN` for those that are not UTF-8.
pub struct Lossless<'a>(pub &'a [u8]);

impl Display for Lossless<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        (self.0.utf8_chunks())
            .try_for_each(|chunk| write!(f, "{}{}", chunk.valid(), chunk.invalid().escape_ascii()))
    }
}

/// Bytes in double quotes, escaped so that they can be told exactly.
pub(super) struct Quoted<'a>(pub &'a [u8]);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str("\"")?;
        for chunk in self.0.utf8_chunks() {
            let valid = chunk.valid().replace('\\', r"\\").replace('"', "\\\"");
            write!(f, "{}{}", Escaped(&valid), Lossless(chunk.invalid()))?;
        }
        f.write_str("\"")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_steers_a_terminal_is_escaped() {
        let shown = Escaped("größe\n\u{1b}[2J\u{9b}\u{202e}核").to_string();
        assert_eq!(shown, r"größe\n\u{1b}[2J\u{9b}\u{202e}核");
    }

    #[test]
    fn invalid_bytes_differ_from_text_that_looks_like_them() {
        assert_eq!(Quoted(b"\xff\\xff\"").to_string(), r#""\xff\\xff\"""#);
    }
}

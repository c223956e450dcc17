//! Takes the tokens of one line, from left to right.

use crate::keyword::Keyword;

/// Why a line is not an entry.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected {expected} at column {column}")]
pub struct SyntaxError {
    pub expected: &'static str,
    /// In bytes, from 1.
    pub column: usize,
}

pub(crate) type Parsed<T> = Result<T, SyntaxError>;

/// Always stands at the start of a token, or at the end of the line.
#[derive(Clone, Copy)]
pub(crate) struct Cursor<'a> {
    rest: &'a str,
    line_length: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(line: &'a str) -> Self {
        Cursor { rest: line.trim_ascii_start(), line_length: line.len() }
    }

    pub fn error(&self, expected: &'static str) -> SyntaxError {
        SyntaxError { expected, column: self.line_length - self.rest.len() + 1 }
    }

    /// The next token: a run of letters, digits and underscores, `->`, or one other character.
    pub fn peek(&self) -> &'a str {
        let word_length = self.rest.bytes().take_while(is_word_byte).count();
        let length = match word_length {
            0 if self.rest.starts_with("->") => 2,
            0 => self.rest.chars().next().map_or(0, char::len_utf8),
            length => length,
        };
        &self.rest[..length]
    }

    fn take(&mut self) -> &'a str {
        let token = self.peek();
        self.rest = self.rest[token.len()..].trim_ascii_start();
        token
    }

    /// Takes `token` if it is next.
    pub fn eat(&mut self, token: &str) -> bool {
        let found = self.peek() == token;
        if found {
            self.take();
        }
        found
    }

    /// Takes `word` and an opening parenthesis if both are next.
    pub fn eat_call(&mut self, word: &str) -> bool {
        let mut ahead = *self;
        let found = ahead.eat(word) && ahead.eat("(");
        if found {
            *self = ahead;
        }
        found
    }

    /// Takes a token, which is given in backquotes as the error shows it.
    pub fn expect(&mut self, quoted: &'static str) -> Parsed<()> {
        if self.eat(quoted.trim_matches('`')) { Ok(()) } else { Err(self.error(quoted)) }
    }

    pub fn expect_end(&self) -> Parsed<()> {
        if self.rest.is_empty() { Ok(()) } else { Err(self.error("the end of the line")) }
    }

    pub fn eat_keyword<K: Keyword>(&mut self) -> Option<K> {
        let keyword = K::from_keyword(self.peek())?;
        self.take();
        Some(keyword)
    }

    pub fn keyword<K: Keyword>(&mut self) -> Parsed<K> {
        self.eat_keyword().ok_or_else(|| self.error(K::EXPECTED))
    }

    pub fn name(&mut self) -> Parsed<String> {
        match self.rest.as_bytes().first() {
            Some(first) if is_word_byte(first) && !self.at_number() => Ok(self.take().to_owned()),
            _ => Err(self.error("a name")),
        }
    }

    pub fn at_number(&self) -> bool {
        self.rest.starts_with(|c: char| c.is_ascii_digit())
    }

    pub fn number<T: TryFrom<u64>>(&mut self) -> Parsed<T> {
        let token = self.peek();
        let parsed = match token.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16),
            None => token.parse(),
        };
        let number = parsed.ok().and_then(|number| T::try_from(number).ok());
        let number = number.ok_or_else(|| self.error("a number in range"))?;
        self.take();
        Ok(number)
    }

    /// Items with commas between them, up to and including the token `close`.
    pub fn list<T>(
        &mut self,
        close: &'static str,
        mut item: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        if self.expect(close).is_ok() {
            return Ok(items);
        }
        loop {
            items.push(item(self)?);
            if !self.eat(",") {
                return self.expect(close).map(|()| items);
            }
        }
    }
}

fn is_word_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_'
}

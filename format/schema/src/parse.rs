//! Reads entries from text. Traces embed that text, so it may be damaged or hostile.

use std::str::FromStr;

use crate::cursor::{Cursor, Parsed, SyntaxError};
use crate::model::*;

/// Bounds the recursion of this parser, and of all code that walks a [`Type`].
const MAX_TYPE_DEPTH: usize = 8;

/// Why a text is not a table.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {syntax}")]
pub struct ParseError {
    /// From 1.
    pub line: usize,
    pub syntax: SyntaxError,
}

/// Reads one entry a line, and skips blank lines and those that begin with `#`.
///
/// Names are not resolved: an entry may refer to an enum, struct or sibling that is absent.
pub fn parse_table(text: &str) -> Result<Vec<Entry>, ParseError> {
    (1..)
        .zip(text.lines())
        .filter(|(_, text)| !matches!(text.trim_ascii_start().bytes().next(), None | Some(b'#')))
        .map(|(line, text)| text.parse().map_err(|syntax| ParseError { line, syntax }))
        .collect()
}

impl FromStr for Entry {
    type Err = SyntaxError;

    fn from_str(line: &str) -> Parsed<Self> {
        whole(line, entry)
    }
}

impl FromStr for Type {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Parsed<Self> {
        whole(text, |input| ty(input, 0))
    }
}

impl FromStr for Answer {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Parsed<Self> {
        whole(text, answer)
    }
}

fn whole<T>(text: &str, item: fn(&mut Cursor) -> Parsed<T>) -> Parsed<T> {
    let input = &mut Cursor::new(text);
    let item = item(input)?;
    input.expect_end()?;
    Ok(item)
}

fn entry(input: &mut Cursor) -> Parsed<Entry> {
    if input.eat("enum") {
        enumeration(input).map(Entry::Enum)
    } else if input.eat("struct") {
        structure(input).map(Entry::Struct)
    } else if input.eat("fn") {
        function(input).map(Entry::Function)
    } else if input.eat("table") {
        dispatch_table(input).map(Entry::DispatchTable)
    } else {
        Err(input.error("`enum`, `struct`, `fn` or `table`"))
    }
}

fn enumeration(input: &mut Cursor) -> Parsed<Enum> {
    let name = input.name()?;
    input.expect("`{`")?;
    let constants = input.list("`}`", constant)?;
    Ok(Enum { name, constants })
}

fn constant(input: &mut Cursor) -> Parsed<Constant> {
    let name = input.name()?;
    input.expect("`=`")?;
    let value = if input.eat("-") {
        let out_of_range = input.error("a number in range");
        let negated = 0i64.checked_sub_unsigned(input.number()?);
        negated.ok_or(out_of_range)?
    } else {
        input.number::<u64>()?.cast_signed()
    };
    let answer = input.eat("->").then(|| answer(input)).transpose()?;
    Ok(Constant { name, value, answer })
}

fn answer(input: &mut Cursor) -> Parsed<Answer> {
    Ok(if input.eat("text") {
        Answer::Text
    } else if input.eat("withheld") {
        Answer::Withheld
    } else if input.eat_call("many") {
        Answer::Many(closed(input, scalar)?)
    } else {
        Answer::One(scalar(input)?)
    })
}

fn structure(input: &mut Cursor) -> Parsed<Struct> {
    let name = input.name()?;
    input.expect("`size`")?;
    let size = input.number()?;
    let stype = input.eat("stype").then(|| input.number()).transpose()?;
    input.expect("`{`")?;
    let fields = input.list("`}`", field)?;
    Ok(Struct { name, size, stype, fields })
}

fn field(input: &mut Cursor) -> Parsed<Field> {
    let name = input.name()?;
    input.expect("`@`")?;
    let offset = input.number()?;
    input.expect("`:`")?;
    let ty = ty(input, 0)?;
    Ok(Field { name, offset, ty })
}

fn function(input: &mut Cursor) -> Parsed<Function> {
    let mut name = input.name()?;
    if input.eat("[") {
        input.expect("`slot`")?;
        name += &format!("[slot {}]", input.number::<u32>()?);
        input.expect("`]`")?;
    }
    input.expect("`(`")?;
    let params = input.list("`)`", param)?;
    let returns = if !input.eat("->") {
        Returns::Nothing
    } else if input.eat("status") {
        Returns::Status
    } else {
        Returns::Value(scalar(input)?)
    };
    input.expect("`;`")?;
    Ok(Function {
        name,
        params,
        returns,
        api: input.keyword()?,
        linkage: input.keyword()?,
        role: input.keyword()?,
    })
}

fn param(input: &mut Cursor) -> Parsed<Param> {
    let name = input.name()?;
    input.expect("`:`")?;
    let ty = ty(input, 0)?;
    Ok(Param { name, ty })
}

fn dispatch_table(input: &mut Cursor) -> Parsed<DispatchTable> {
    let name = input.name()?;
    input.expect("`{`")?;
    let slots = input.list("`}`", |input| (!input.eat("-")).then(|| input.name()).transpose())?;
    Ok(DispatchTable { name, slots })
}

fn scalar(input: &mut Cursor) -> Parsed<Scalar> {
    Ok(if let Some(repr) = input.eat_keyword() {
        Scalar::Number(repr)
    } else if input.eat("address") {
        Scalar::Address
    } else if input.eat_call("handle") {
        Scalar::Handle(closed(input, Cursor::name)?)
    } else if input.eat_call("bool") {
        Scalar::Bool(closed(input, Cursor::keyword)?)
    } else if input.eat_call("enum") {
        Scalar::Enum(input.keyword()?, last(input, Cursor::name)?)
    } else if input.eat_call("flags") {
        Scalar::Flags(input.keyword()?, last(input, Cursor::name)?)
    } else {
        return Err(input.error("a type"));
    })
}

fn ty(input: &mut Cursor, depth: usize) -> Parsed<Type> {
    if depth >= MAX_TYPE_DEPTH {
        return Err(input.error("a type that is nested less deeply"));
    }
    Ok(if let Some(direction) = input.eat_keyword() {
        Type::Pointer(direction, Box::new(pointee(input, depth + 1)?))
    } else if input.eat_call("struct") {
        Type::Struct(closed(input, Cursor::name)?)
    } else if input.eat_call("array") {
        let element = Box::new(ty(input, depth + 1)?);
        Type::Array(element, last(input, Cursor::number)?)
    } else if input.eat_call("chars") {
        Type::Chars(closed(input, Cursor::number)?)
    } else if input.eat_call("bytes") {
        Type::Bytes(closed(input, Cursor::number)?)
    } else {
        Type::Scalar(scalar(input)?)
    })
}

fn pointee(input: &mut Cursor, depth: usize) -> Parsed<Pointee> {
    Ok(if input.eat_call("many") {
        Pointee::Many(ty(input, depth)?, last(input, length)?)
    } else if input.eat_call("text") {
        Pointee::SizedText(closed(input, length)?)
    } else if input.eat("text") {
        Pointee::Text
    } else if input.eat_call("properties") {
        Pointee::Properties(closed(input, Cursor::name)?)
    } else if input.eat_call("argument") {
        Pointee::KernelArgument(closed(input, length)?)
    } else if input.eat_call("answer") {
        let query = input.name()?;
        input.expect("`,`")?;
        Pointee::Answer { query, capacity: input.name()?, size: last(input, Cursor::name)? }
    } else if input.eat_call("digest") {
        Pointee::Digest(closed(input, length)?)
    } else if input.eat_call("digests") {
        let count = length(input)?;
        let lengths = closed(input, |input| input.eat(",").then(|| input.name()).transpose())?;
        Pointee::Digests { count, lengths }
    } else if input.eat("chain") {
        Pointee::Chain
    } else if input.eat("status") {
        Pointee::Status
    } else {
        Pointee::One(ty(input, depth)?)
    })
}

fn length(input: &mut Cursor) -> Parsed<Length> {
    Ok(if input.at_number() {
        Length::Fixed(input.number()?)
    } else if input.eat_call("dimensions") {
        Length::Dimensions(closed(input, Cursor::name)?)
    } else if input.eat_call("updated") {
        Length::Updated(closed(input, Cursor::name)?)
    } else if input.eat_call("returned") {
        Length::Returned { capacity: input.name()?, count: last(input, Cursor::name)? }
    } else {
        Length::Value(input.name()?)
    })
}

/// `item )`
fn closed<'a, T>(
    input: &mut Cursor<'a>,
    item: impl FnOnce(&mut Cursor<'a>) -> Parsed<T>,
) -> Parsed<T> {
    let item = item(input)?;
    input.expect("`)`")?;
    Ok(item)
}

/// `, item )`
fn last<'a, T>(
    input: &mut Cursor<'a>,
    item: impl FnOnce(&mut Cursor<'a>) -> Parsed<T>,
) -> Parsed<T> {
    input.expect("`,`")?;
    closed(input, item)
}

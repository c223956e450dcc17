//! Gives a call's words their meaning, by the rules in [`words`](crate::words).

use std::collections::HashMap;
use std::sync::Arc;

use xputrace_schema::{
    Answer, Api, Constant, Direction, Enum, Function, Pointee, Repr, Returns, Scalar, Struct,
    StypeFamily, Type,
};

use super::shared::Definition;
use crate::words::{Count, word_of};
use crate::{Call, FunctionId, Malformed};

/// Bounds on what a hostile schema can make of a few words.
const MAX_DEPTH: u32 = 48;
const MAX_VALUES: u32 = 1 << 20;

/// The functions of a trace, and the types that they mention.
#[derive(Clone, Default)]
pub struct Schema {
    functions: HashMap<FunctionId, Arc<Function>>,
    /// With constants by value.
    enums: HashMap<String, Arc<Enum>>,
    structs: HashMap<String, Arc<Struct>>,
    structs_by_stype: HashMap<(StypeFamily, u32), Arc<Struct>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DecodedCall<'s> {
    /// Without OpenCL's `errcode_ret`, which is the call's status.
    pub arguments: Vec<Argument<'s>>,
    /// What the function returned, if that is not its status.
    pub returned: Option<Value<'s>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Argument<'s> {
    pub name: &'s str,
    /// The driver filled it in.
    pub is_output: bool,
    pub value: Value<'s>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value<'s> {
    Unsigned(u64),
    Signed(i64),
    Float(f64),
    Bool(bool),
    Handle(u64),
    /// A pointer that was not followed, or null.
    Address(u64),
    /// One of an enum's values. One without a name is a number instead.
    Named(&'s str),
    Flags {
        names: Vec<&'s str>,
        unnamed: u64,
    },
    /// As the program or driver gave it: it need not be UTF-8.
    Text {
        bytes: Vec<u8>,
        omitted: u32,
    },
    Bytes {
        bytes: Vec<u8>,
        omitted: u32,
    },
    /// A kernel argument's bits, whose type the API does not tell.
    Bits {
        bits: u64,
        bytes: u32,
    },
    Digest {
        size: u64,
        hash: u64,
    },
    List {
        items: Vec<Value<'s>>,
        omitted: u32,
    },
    Struct {
        name: &'s str,
        fields: Vec<(&'s str, Value<'s>)>,
    },
    /// Keys with their values.
    Properties(Vec<(Value<'s>, u64)>),
}

impl Schema {
    /// It keeps the first definition of each id and name. One that it has costs no copy.
    pub(super) fn add(self: &mut Arc<Self>, definition: Definition) {
        match definition {
            Definition::Function(id, function) if !self.functions.contains_key(&id) => {
                Arc::make_mut(self).functions.insert(id, function);
            }
            Definition::Enum(definition) if !self.enums.contains_key(&definition.name) => {
                Arc::make_mut(self).enums.insert(definition.name.clone(), definition);
            }
            Definition::Struct(definition) if !self.structs.contains_key(&definition.name) => {
                let this = Arc::make_mut(self);
                if let Some(stype) = definition.stype {
                    let key = (StypeFamily::of(&definition.name), stype);
                    this.structs_by_stype.entry(key).or_insert_with(|| definition.clone());
                }
                this.structs.insert(definition.name.clone(), definition);
            }
            _ => {}
        }
    }

    pub(super) fn definitions(&self) -> impl Iterator<Item = Definition> {
        let functions = self.functions.iter().map(|(&id, it)| Definition::Function(id, it.clone()));
        let enums = self.enums.values().cloned().map(Definition::Enum);
        functions.chain(enums).chain(self.structs.values().cloned().map(Definition::Struct))
    }

    pub fn function(&self, id: FunctionId) -> Option<&Function> {
        self.functions.get(&id).map(Arc::as_ref)
    }

    pub fn functions(&self) -> impl Iterator<Item = (FunctionId, &Function)> {
        self.functions.iter().map(|(id, function)| (*id, &**function))
    }

    /// A status code by its name, or as a number if it has none.
    pub fn status(&self, api: Api, status: u32) -> Value<'_> {
        match api {
            Api::OpenCl | Api::Media => {
                self.named(api.status_enum(), Repr::I32, status as i32 as u64)
            }
            Api::LevelZero => self.named(api.status_enum(), Repr::U32, status.into()),
        }
    }

    /// The arguments of a call that was read with [`Detail::Arguments`](crate::Detail).
    pub fn decode(&self, call: &Call) -> Result<DecodedCall<'_>, Malformed> {
        let function =
            self.function(call.function).ok_or(Malformed("the function is not defined"))?;
        let on_entry = function.params.iter().filter(|param| param.ty.fits_a_word()).count();
        let (entry, words) = call.arguments.split_at_checked(on_entry).ok_or(TOO_FEW)?;
        let family = StypeFamily::of(&function.name);
        let mut decoder =
            Decoder { schema: self, function, family, entry, words, depth: 0, values: 0 };
        let returned = match &function.returns {
            Returns::Value(scalar) if call.status.is_some() => {
                Some(self.scalar(scalar, decoder.word()?))
            }
            _ => None,
        };
        let mut entry = entry.iter().copied();
        let mut arguments = Vec::with_capacity(function.params.len());
        for param in &function.params {
            let word = param.ty.fits_a_word().then(|| entry.next()).flatten().unwrap_or(0);
            let value = match &param.ty {
                Type::Scalar(scalar) => self.scalar(scalar, word),
                Type::Pointer(_, pointee) if **pointee == Pointee::Status => continue,
                // All that a call which never returned may have is the list that it waits for.
                Type::Pointer(..) if call.status.is_none() && decoder.words.is_empty() => {
                    Value::Address(word)
                }
                Type::Pointer(_, pointee) => decoder.pointee(pointee, word)?,
                _ if call.status.is_none() => continue,
                in_place => decoder.value(in_place)?,
            };
            let is_output = matches!(param.ty, Type::Pointer(Direction::Out, _));
            arguments.push(Argument { name: &param.name, is_output, value });
        }
        Ok(DecodedCall { arguments, returned })
    }

    fn constant(&self, of: &str, word: u64) -> Option<&Constant> {
        let constants = &self.enums.get(of)?.constants;
        let at = constants.partition_point(|constant| constant.value < word as i64);
        constants.get(at).filter(|constant| constant.value == word as i64)
    }

    fn named(&self, of: &str, repr: Repr, word: u64) -> Value<'_> {
        self.constant(of, word)
            .map_or_else(|| number(repr, word), |constant| Value::Named(&constant.name))
    }

    fn scalar(&self, scalar: &Scalar, word: u64) -> Value<'_> {
        match scalar {
            Scalar::Number(repr) => number(*repr, word),
            Scalar::Bool(_) if word <= 1 => Value::Bool(word == 1),
            Scalar::Bool(repr) => number(*repr, word),
            Scalar::Enum(repr, of) => self.named(of, *repr, word),
            Scalar::Flags(_, of) => self.flags(of, word),
            Scalar::Handle(_) => Value::Handle(word),
            Scalar::Address => Value::Address(word),
        }
    }

    fn flags(&self, of: &str, word: u64) -> Value<'_> {
        if let Some(whole) = self.constant(of, word) {
            return Value::Flags { names: vec![&whole.name], unnamed: 0 };
        }
        let (mut names, mut unnamed) = (Vec::new(), 0);
        for bit in (0..64).map(|shift| 1 << shift).filter(|bit| word & bit != 0) {
            match self.constant(of, bit) {
                Some(constant) => names.push(constant.name.as_str()),
                None => unnamed |= bit,
            }
        }
        Value::Flags { names, unnamed }
    }
}

fn number(repr: Repr, word: u64) -> Value<'static> {
    match repr {
        Repr::F32 => Value::Float(f32::from_bits(word as u32).into()),
        Repr::F64 => Value::Float(f64::from_bits(word)),
        _ if repr.is_signed_integer() => Value::Signed(word as i64),
        _ => Value::Unsigned(word),
    }
}

/// The word for a scalar's bytes.
fn extend(repr: Repr, bytes: &[u8]) -> u64 {
    let word = word_of(bytes);
    let unused = 64 - 8 * repr.size();
    if repr.is_signed_integer() { ((word << unused) as i64 >> unused) as u64 } else { word }
}

const TOO_FEW: Malformed = Malformed("the call has fewer arguments than its definition");

struct Decoder<'s, 'w> {
    schema: &'s Schema,
    function: &'s Function,
    family: StypeFamily,
    entry: &'w [u64],
    words: &'w [u64],
    depth: u32,
    values: u32,
}

impl<'s> Decoder<'s, '_> {
    fn word(&mut self) -> Result<u64, Malformed> {
        self.words.split_off_first().copied().ok_or(TOO_FEW)
    }

    fn bytes(&mut self, count: Count) -> Result<Vec<u8>, Malformed> {
        let size = count.stored as usize;
        let words = self.words.split_off(..size.div_ceil(8)).ok_or(TOO_FEW)?;
        Ok(words.iter().flat_map(|word| word.to_le_bytes()).take(size).collect())
    }

    fn list(
        &mut self,
        Count { stored, omitted }: Count,
        mut item: impl FnMut(&mut Self) -> Result<Value<'s>, Malformed>,
    ) -> Result<Value<'s>, Malformed> {
        Ok(Value::List {
            items: (0..stored).map(|_| item(self)).collect::<Result<_, _>>()?,
            omitted,
        })
    }

    fn value(&mut self, ty: &'s Type) -> Result<Value<'s>, Malformed> {
        self.depth += 1;
        self.values += 1;
        if self.depth > MAX_DEPTH || self.values > MAX_VALUES {
            return Err(Malformed("the call's arguments are nested without end"));
        }
        let value = match ty {
            Type::Scalar(scalar) => self.schema.scalar(scalar, self.word()?),
            Type::Struct(name) => self.fields(name)?,
            Type::Array(element, length) => {
                self.list(Count { stored: *length, omitted: 0 }, |this| this.value(element))?
            }
            Type::Chars(_) | Type::Bytes(_) => {
                let count = Count::from_word(self.word()?).ok_or(TOO_FEW)?;
                let (bytes, omitted) = (self.bytes(count)?, count.omitted);
                match ty {
                    Type::Chars(_) => Value::Text { bytes, omitted },
                    _ => Value::Bytes { bytes, omitted },
                }
            }
            Type::Pointer(_, pointee) => {
                let address = self.word()?;
                self.pointee(pointee, address)?
            }
        };
        self.depth -= 1;
        Ok(value)
    }

    fn fields(&mut self, name: &str) -> Result<Value<'s>, Malformed> {
        let definition =
            self.schema.structs.get(name).ok_or(Malformed("a struct is not defined"))?;
        let outer = std::mem::replace(&mut self.family, StypeFamily::of(name));
        let fields =
            definition.fields.iter().map(|field| Ok((field.name.as_str(), self.value(&field.ty)?)));
        let fields = fields.collect::<Result<_, _>>()?;
        self.family = outer;
        Ok(Value::Struct { name: &definition.name, fields })
    }

    fn pointee(&mut self, pointee: &'s Pointee, address: u64) -> Result<Value<'s>, Malformed> {
        let Some(count) = Count::from_word(self.word()?) else {
            return Ok(Value::Address(address));
        };
        let omitted = count.omitted;
        Ok(match pointee {
            Pointee::One(_) | Pointee::Digest(_) | Pointee::Chain if count.stored == 0 => {
                Value::Address(address)
            }
            Pointee::One(ty) => self.value(ty)?,
            Pointee::Many(ty, _) => self.list(count, |this| this.value(ty))?,
            Pointee::Text | Pointee::SizedText(_) => {
                Value::Text { bytes: self.bytes(count)?, omitted }
            }
            Pointee::Properties(of) => {
                let pair = |_| Ok((self.schema.named(of, Repr::U64, self.word()?), self.word()?));
                Value::Properties((0..count.stored / 2).map(pair).collect::<Result<_, _>>()?)
            }
            Pointee::KernelArgument(_) => {
                Value::Bits { bits: extend(Repr::U64, &self.bytes(count)?), bytes: count.stored }
            }
            Pointee::Answer { query, .. } => {
                let bytes = self.bytes(count)?;
                self.answer(query, bytes, omitted)
            }
            Pointee::Digest(_) => self.digest()?,
            Pointee::Digests { .. } => self.list(count, Self::digest)?,
            Pointee::Chain => self.chained()?,
            Pointee::Status => Value::Address(address),
        })
    }

    fn digest(&mut self) -> Result<Value<'s>, Malformed> {
        Ok(Value::Digest { size: self.word()?, hash: self.word()? })
    }

    fn chained(&mut self) -> Result<Value<'s>, Malformed> {
        let stype = self.word()?;
        if self.word()? == 0 {
            let next = self.value(chain())?;
            let fields = vec![("stype", Value::Unsigned(stype)), ("pNext", next)];
            return Ok(Value::Struct { name: "unknown", fields });
        }
        let key = (self.family, stype as u32);
        let definition = self.schema.structs_by_stype.get(&key);
        self.fields(&definition.ok_or(Malformed("a struct is not defined"))?.name)
    }

    /// A query's answer, by the type that the constant asked for gives it.
    fn answer(&self, query: &str, mut bytes: Vec<u8>, omitted: u32) -> Value<'s> {
        let on_entry = self.function.params.iter().filter(|param| param.ty.fits_a_word());
        let asked = on_entry.zip(self.entry).find(|(param, _)| param.name == query);
        let answer = asked.and_then(|(param, word)| match &param.ty {
            Type::Scalar(Scalar::Enum(_, of)) => self.schema.constant(of, *word)?.answer.as_ref(),
            _ => None,
        });
        let scalar =
            |scalar: &Scalar, bytes| self.schema.scalar(scalar, extend(scalar.repr(), bytes));
        match answer {
            Some(Answer::Text) => {
                bytes.truncate(bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len()));
                Value::Text { bytes, omitted }
            }
            Some(Answer::One(of)) if bytes.len() == of.repr().size() => scalar(of, &bytes),
            Some(Answer::Many(of)) if bytes.len().is_multiple_of(of.repr().size()) => Value::List {
                items: bytes.chunks(of.repr().size()).map(|bytes| scalar(of, bytes)).collect(),
                omitted: omitted / of.repr().size() as u32,
            },
            _ => Value::Bytes { bytes, omitted },
        }
    }
}

fn chain() -> &'static Type {
    static CHAIN: std::sync::LazyLock<Type> =
        std::sync::LazyLock::new(|| Type::Pointer(Direction::In, Box::new(Pointee::Chain)));
    &CHAIN
}

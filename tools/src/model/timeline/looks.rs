//! Spells calls. Decoding one is slow, so one that differs from an earlier call only in handles,
//! addresses and sizes takes that call's spelling, with its own filled in.

use std::ops::Range;

use rustc_hash::FxHashMap;
use xputrace_format::schema::{Function, Pointee, Repr, Role, Scalar, Type};
use xputrace_format::{FunctionId, Value};

use super::Detail;
use super::item::Pen;
use crate::model::{HostCall, Process, Selection};
use crate::text::Shown;

/// More would not stay in the processor's caches.
const MAX_LOOKS: usize = 1 << 12;

pub struct Looks<'b> {
    process: &'b Process,
    selection: &'b Selection,
    /// `None` if the selection leaves the function out.
    shapes: FxHashMap<FunctionId, Option<Shape<'b>>>,
    /// By a call's words, without those that vary.
    indices: FxHashMap<Box<[u64]>, usize>,
    looks: Vec<Look<'b>>,
    key: Vec<u64>,
    spelled: Vec<u8>,
}

/// The words of a function's calls that decide nothing about how the others are decoded.
#[derive(Default)]
struct Shape<'b> {
    /// Each with its parameter's name.
    words: Vec<(usize, &'b str)>,
    /// A last parameter that leads to one value, which is then the last word.
    last: Option<&'b str>,
}

pub struct Look<'b> {
    /// Those of the latest call.
    pub details: Vec<Detail<'b>>,
    pub role: Role,
    /// The name of the mark on a call that failed.
    pub failure: Option<String>,
    spelled: Vec<u8>,
    holes: Vec<Hole>,
}

struct Hole {
    /// Where it is in the spelling, which has its key there.
    key: Range<usize>,
    detail: usize,
    word: usize,
}

impl<'b> Shape<'b> {
    fn of(function: &'b Function) -> Self {
        let varies = |ty: &Type| {
            use Scalar::{Address, Handle, Number};
            matches!(ty, Type::Scalar(Handle(_) | Address | Number(Repr::U64 | Repr::I64)))
        };
        let on_entry = function.params.iter().filter(|param| param.ty.fits_a_word()).enumerate();
        let words = on_entry.filter(|(_, it)| varies(&it.ty) || matches!(it.ty, Type::Pointer(..)));
        let last = function.params.last().filter(|param| match &param.ty {
            Type::Pointer(_, pointee) => match &**pointee {
                Pointee::One(ty) => varies(ty),
                other => matches!(other, Pointee::KernelArgument(_)),
            },
            _ => false,
        });
        Self {
            words: words.map(|(word, param)| (word, &*param.name)).collect(),
            last: last.map(|param| &*param.name),
        }
    }

    /// The last word's place, unless it may be a count that no value follows.
    #[inline]
    fn last_word(&self, call: &HostCall) -> Option<(usize, &'b str)> {
        let (&word, before) = call.stored.arguments.split_last()?;
        let is_value = call.has_returned() && word as u32 != 0 && word != u64::MAX;
        self.last.filter(|_| is_value).map(|name| (before.len(), name))
    }
}

/// The value of the same kind that the word stands for.
#[inline]
fn remade(value: &Value, word: u64) -> Option<Value<'static>> {
    Some(match *value {
        Value::Unsigned(_) => Value::Unsigned(word),
        Value::Signed(_) => Value::Signed(word as i64),
        Value::Handle(_) => Value::Handle(word),
        Value::Address(_) => Value::Address(word),
        Value::Bits { bytes: bytes @ 1..=8, .. } => {
            Value::Bits { bits: word & u64::MAX >> (64 - 8 * bytes), bytes }
        }
        _ => return None,
    })
}

impl<'b> Looks<'b> {
    pub fn new(process: &'b Process, selection: &'b Selection) -> Self {
        let (shapes, indices, looks, key, spelled) = Default::default();
        Self { process, selection, shapes, indices, looks, key, spelled }
    }

    /// `None` if the selection leaves its function out.
    #[inline]
    pub fn spell(&mut self, call: &HostCall<'b>, pen: &mut Pen) -> Option<(&[u8], &Look<'b>)> {
        let (process, stored) = (self.process, &call.stored);
        let shape = self.shapes.entry(stored.function).or_insert_with(|| {
            let function = process.definitions().schema.function(stored.function);
            let is_wanted = self.selection.admits_function(process, stored.function);
            is_wanted.then(|| function.map(Shape::of).unwrap_or_default())
        });
        let shape = shape.as_ref()?;
        let last = shape.last_word(call);
        self.key.clear();
        self.key.extend_from_slice(stored.arguments);
        for &(word, _) in &shape.words {
            self.key.get_mut(word).into_iter().for_each(|word| *word = 0);
        }
        if let Some((word, _)) = last {
            self.key[word] = 1;
        }
        let or_none = |number: Option<u32>| number.map_or(u64::MAX, u64::from);
        let stack = or_none(stored.stack.map(|stack| stack.0));
        self.key.extend([stored.function.0.into(), or_none(stored.status), stack]);

        let index = self.indices.get(&*self.key).copied().unwrap_or_else(|| {
            if self.looks.len() >= MAX_LOOKS {
                self.looks.clear();
                self.indices.clear();
            }
            let (look, is_reusable) = Look::of(process, call, &shape.words, last, pen);
            self.indices.extend(is_reusable.then(|| (self.key[..].into(), self.looks.len())));
            self.looks.push(look);
            self.looks.len() - 1
        });
        let (look, mut done) = (&mut self.looks[index], 0);
        self.spelled.clear();
        for Hole { key, detail, word } in &look.holes {
            let value = &mut look.details[*detail].1;
            if let Some(own) = remade(value, stored.arguments[*word]) {
                *value = own;
            }
            self.spelled.extend_from_slice(&look.spelled[done..key.start]);
            pen.spell_value(&look.spelled[key.clone()], value, &mut self.spelled);
            done = key.end;
        }
        self.spelled.extend_from_slice(&look.spelled[done..]);
        Some((&self.spelled, look))
    }
}

impl<'b> Look<'b> {
    /// It serves other calls too, unless this one does not decode as its shape predicts.
    #[cold]
    fn of(
        process: &Process,
        call: &HostCall<'b>,
        words: &[(usize, &str)],
        last: Option<(usize, &str)>,
        pen: &mut Pen,
    ) -> (Self, bool) {
        let (decoded, mut details) = (call.decode(), Vec::new());
        let is_decoded = decoded.is_some();
        if let Some(decoded) = decoded {
            details.extend(decoded.arguments.into_iter().map(|it| (it.name, it.value)));
            details.extend(decoded.returned.map(|value| ("returned", value)));
        }
        details.extend(call.status().map(|status| ("result", status)));
        if !call.has_returned() {
            details.push(("unfinished", Value::Bool(true)));
        }
        let failure = process.is_failure(&call.stored).then(|| call.status()).flatten();
        details.extend(failure.as_ref().map(|_| ("failed", Value::Bool(true))));
        details.extend(call.stack().map(|stack| {
            let items = stack.lines().map(|line| Value::Text { bytes: line.into(), omitted: 0 });
            ("stack", Value::List { items: items.collect(), omitted: 0 })
        }));

        let function = process.definitions().schema.function(call.stored.function);
        let is_pointer = |name: &str| {
            let mut params = function.iter().flat_map(|function| &function.params);
            params.any(|param| param.name == name && matches!(param.ty, Type::Pointer(..)))
        };
        let (mut spelled, mut holes) = (Vec::new(), Vec::<Hole>::new());
        pen.spell_look("api", &call.name(), &[], &mut spelled);
        for (detail, (name, value)) in details.iter().enumerate() {
            // A pointer shows its own word only if it was not followed.
            let shows_entry = matches!(value, Value::Address(_)) || !is_pointer(name);
            let sources = last.iter().chain(words.iter().filter(|_| shows_entry));
            let source = sources.filter(|source| source.1 == *name).find(|&&(word, _)| {
                let word = call.stored.arguments.get(word);
                word.and_then(|&word| remade(value, word)).as_ref() == Some(value)
            });
            let start = spelled.len();
            match source {
                Some(&(word, _)) => {
                    pen.spell_key(name, &mut spelled);
                    holes.push(Hole { key: start..spelled.len(), detail, word });
                }
                None => pen.spell_details(&details[detail..=detail], &mut spelled),
            }
        }
        let is_filled = last.is_none_or(|(last, _)| holes.iter().any(|hole| hole.word == last));
        let role = function.map_or(Role::Other, |function| function.role);
        let failure = failure.map(|status| format!("failed: {}", Shown(&status)));
        (Self { details, role, failure, spelled, holes }, is_decoded && is_filled)
    }
}

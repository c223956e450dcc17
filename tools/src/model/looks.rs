//! Spells calls. Decoding one is slow, so one that differs from an earlier call only in handles,
//! addresses and sizes takes that call's spelling, with its own filled in.

use std::hash::{Hash, Hasher};
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHasher};
use xputrace_format::schema::{Function, Pointee, Repr, Role, Scalar, Type};
use xputrace_format::{Argument, Call, FunctionId, StackId, Value};

use super::timeline::Detail;
use super::{HostCall, Process, Selection};
use crate::text::Shown;

/// More would not stay in the processor's caches.
const MAX_LOOKS: usize = 1 << 12;

/// How an output spells a call. Each method appends.
pub trait Spell {
    fn begin(&mut self, function: &str, look: &mut Vec<u8>);

    /// What does not depend on the argument's value.
    fn key(&mut self, index: usize, argument: &Argument, key: &mut Vec<u8>);

    fn value(&mut self, key: &[u8], value: &Value, look: &mut Vec<u8>);

    /// Of the call it may use only the function, the status and the stack.
    fn end(&mut self, call: &HostCall, ending: Ending, look: &mut Vec<u8>);
}

pub struct Ending<'a> {
    pub is_decoded: bool,
    pub returned: Option<&'a Value<'a>>,
    pub has_failed: bool,
}

pub struct Looks<'b> {
    process: &'b Process,
    selection: &'b Selection,
    /// `None` if the selection leaves the function out.
    shapes: FxHashMap<FunctionId, Option<Shape<'b>>>,
    /// By the hash of a key.
    indices: FxHashMap<u64, usize>,
    looks: Vec<Look<'b>>,
    latest: usize,
    /// About what the looks take, and the most that they may.
    bytes: usize,
    max_bytes: usize,
    scratch: Vec<u8>,
}

/// The words of a function's calls that decide nothing about how the others are decoded.
#[derive(Default)]
struct Shape<'b> {
    /// Each with its parameter's name.
    words: Vec<(usize, &'b str)>,
    /// A bit for each of them, as far as 64 go.
    mask: u64,
    /// A last parameter that leads to one value, which is then the last word.
    last: Option<&'b str>,
}

pub struct Look<'b> {
    /// This and the details are those of the latest call.
    pub spelled: Vec<u8>,
    /// Its arguments, and what it returned.
    pub details: Vec<Detail<'b>>,
    pub role: Role,
    /// The name of the mark on a call that failed.
    pub failure: Option<String>,
    /// `None` if it serves no other call.
    key: Option<Key>,
    holes: Vec<Hole>,
    /// The look that came next the last time. In a loop it will again.
    follower: usize,
}

/// What a look's calls have in common.
struct Key {
    outcome: Outcome,
    /// Each with the bits of it that do not vary.
    words: Box<[(u64, u64)]>,
    /// `None` if their function has no [`Shape::last`].
    ends_in_value: Option<bool>,
}

type Outcome = (FunctionId, Option<u32>, Option<StackId>);

struct Hole {
    /// In the spelling.
    place: Range<usize>,
    spelled_name: Vec<u8>,
    detail: usize,
    word: usize,
    /// What that word was in the latest call.
    shown: u64,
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
        let words = Vec::from_iter(words.map(|(word, param)| (word, &*param.name)));
        let mask = words.iter().filter(|it| it.0 < 64).map(|it| 1 << it.0).sum();
        Self { words, mask, last: last.map(|param| &*param.name) }
    }
}

/// The last word's place, unless it may be a count that no value follows.
#[inline]
fn last_value(call: &Call) -> Option<usize> {
    let (&word, before) = call.arguments.split_last()?;
    (call.status.is_some() && word as u32 != 0 && word != u64::MAX).then_some(before.len())
}

#[inline]
fn outcome(call: &Call) -> Outcome {
    (call.function, call.status, call.stack)
}

/// Makes it the value of the same kind that the word stands for, if it is of a kind that can be.
#[inline]
fn set_word(value: &mut Value, word: u64) -> bool {
    match value {
        Value::Unsigned(own) | Value::Handle(own) | Value::Address(own) => *own = word,
        Value::Signed(own) => *own = word as i64,
        Value::Bits { bits, bytes: bytes @ 1..=8 } => *bits = word & u64::MAX >> (64 - 8 * *bytes),
        _ => return false,
    }
    true
}

impl<'b> Looks<'b> {
    pub fn new(process: &'b Process, selection: &'b Selection, max_bytes: usize) -> Self {
        let (shapes, indices, looks, scratch) = Default::default();
        Self { process, selection, shapes, indices, looks, latest: 0, bytes: 0, max_bytes, scratch }
    }

    /// `None` if the selection leaves its function out.
    #[inline(always)]
    pub fn spell(&mut self, call: &HostCall, pen: &mut impl Spell) -> Option<&Look<'b>> {
        let guess = self.looks.get(self.latest).map_or(0, |latest| latest.follower);
        let index = match self.looks.get(guess).is_some_and(|look| look.serves(&call.stored)) {
            true => guess,
            false => self.find(call, pen)?,
        };
        self.latest = index;
        let look = &mut self.looks[index];
        look.fill(call.stored.arguments, &mut self.scratch, pen);
        Some(look)
    }

    #[inline(never)]
    fn find(&mut self, call: &HostCall, pen: &mut impl Spell) -> Option<usize> {
        let (process, stored) = (self.process, &call.stored);
        let shape = self.shapes.entry(stored.function).or_insert_with(|| {
            let function = process.definitions().schema.function(stored.function);
            let is_wanted = self.selection.admits_function(process, stored.function);
            is_wanted.then(|| function.map(Shape::of).unwrap_or_default())
        });
        let shape = shape.as_ref()?;
        let last = shape.last.zip(last_value(stored)).map(|(name, index)| (index, name));
        let fixed = stored.arguments.iter().enumerate().map(|(index, &word)| {
            let varies = index < 64 && shape.mask >> index & 1 == 1;
            let mask = if varies || last.is_some_and(|it| it.0 == index) { 0 } else { u64::MAX };
            (word & mask, mask)
        });
        let mut hasher = FxHasher::default();
        outcome(stored).hash(&mut hasher);
        fixed.clone().for_each(|(word, _)| hasher.write_u64(word));

        let known = self.indices.get(&hasher.finish()).copied();
        let index = known.filter(|&index| self.looks[index].serves(stored)).unwrap_or_else(|| {
            if self.looks.len() >= MAX_LOOKS || self.bytes > self.max_bytes {
                self.bytes = 0;
                self.looks.clear();
                self.indices.clear();
            }
            let ends_in_value = shape.last.map(|_| last.is_some());
            let key = Key { outcome: outcome(stored), words: fixed.collect(), ends_in_value };
            self.indices.insert(hasher.finish(), self.looks.len());
            let look = Look::of(process, call, &shape.words, last, key, pen);
            self.bytes += 1024 + 3 * look.spelled.len() + 16 * stored.arguments.len();
            self.looks.push(look);
            self.looks.len() - 1
        });
        if let Some(latest) = self.looks.get_mut(self.latest) {
            latest.follower = index;
        }
        Some(index)
    }
}

impl<'b> Look<'b> {
    #[inline(always)]
    fn serves(&self, call: &Call) -> bool {
        self.key.as_ref().is_some_and(|key| {
            key.outcome == outcome(call)
                && key.words.len() == call.arguments.len()
                && key
                    .words
                    .iter()
                    .zip(call.arguments)
                    .all(|(&(own, mask), word)| own == word & mask)
                && key.ends_in_value.is_none_or(|does| does == last_value(call).is_some())
        })
    }

    /// Spells anew the words that differ from the latest call's.
    #[inline]
    fn fill(&mut self, words: &[u64], scratch: &mut Vec<u8>, pen: &mut impl Spell) {
        let mut growth = 0_isize;
        for Hole { place, spelled_name, detail, word, shown } in &mut self.holes {
            *place = place.start.wrapping_add_signed(growth)..place.end.wrapping_add_signed(growth);
            let (word, value) = (words[*word], &mut self.details[*detail].1);
            if std::mem::replace(shown, word) == word {
                continue;
            }
            set_word(value, word);
            scratch.clear();
            pen.value(spelled_name, value, scratch);
            if scratch.len() != place.len() {
                let (end, length) = (place.start + scratch.len(), self.spelled.len());
                growth += end as isize - place.end as isize;
                self.spelled.resize(length + end.saturating_sub(place.end), 0);
                self.spelled.copy_within(place.end..length, end);
                self.spelled.truncate(length + end - place.end);
                place.end = end;
            }
            self.spelled[place.clone()].copy_from_slice(scratch);
        }
    }

    /// It serves other calls too, unless this one does not decode as its shape predicts.
    #[cold]
    fn of(
        process: &'b Process,
        call: &HostCall,
        words: &[(usize, &str)],
        last: Option<(usize, &str)>,
        key: Key,
        pen: &mut impl Spell,
    ) -> Self {
        let decoded = process.decode(&call.stored);
        let is_decoded = decoded.is_some();
        let (arguments, returned) =
            decoded.map(|it| (it.arguments, it.returned)).unwrap_or_default();
        let function = process.definitions().schema.function(call.stored.function);
        let is_pointer = |name: &str| {
            let mut params = function.iter().flat_map(|function| &function.params);
            params.any(|param| param.name == name && matches!(param.ty, Type::Pointer(..)))
        };
        let (mut spelled, mut holes) = (Vec::new(), Vec::<Hole>::new());
        pen.begin(&call.name(), &mut spelled);
        for (detail, argument @ Argument { name, value, .. }) in arguments.iter().enumerate() {
            // A pointer shows its own word only if it was not followed.
            let shows_entry = matches!(value, Value::Address(_)) || !is_pointer(name);
            let sources = last.iter().chain(words.iter().filter(|_| shows_entry));
            let source = sources.filter(|source| source.1 == *name).find(|&&(word, _)| {
                let (word, mut remade) = (call.stored.arguments.get(word), value.clone());
                word.is_some_and(|&word| set_word(&mut remade, word)) && remade == *value
            });
            let (start, mut spelled_name) = (spelled.len(), Vec::new());
            pen.key(detail, argument, &mut spelled_name);
            pen.value(&spelled_name, value, &mut spelled);
            if let Some(&(word, _)) = source {
                let (place, shown) = (start..spelled.len(), call.stored.arguments[word]);
                holes.push(Hole { place, spelled_name, detail, word, shown });
            }
        }
        let failure = process.is_failure(&call.stored).then(|| call.status()).flatten();
        let ending =
            Ending { is_decoded, returned: returned.as_ref(), has_failed: failure.is_some() };
        pen.end(call, ending, &mut spelled);
        let arguments = arguments.into_iter().map(|it| (it.name, it.value));
        let details = arguments.chain(returned.map(|value| ("returned", value))).collect();
        let is_filled = last.is_none_or(|(last, _)| holes.iter().any(|hole| hole.word == last));
        let role = function.map_or(Role::Other, |function| function.role);
        let failure = failure.map(|status| format!("failed: {}", Shown(&status)));
        let key = (is_decoded && is_filled).then_some(key);
        Self { details, role, failure, spelled, key, holes, follower: 0 }
    }
}

//! The texts of one process's calls. Calls repeat, and spelling them is most of an export's work.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};
use xputrace_format::FunctionId;

use super::super::json;
use super::table::Text;
use crate::model::HostCall;
use crate::text::Shown;

const SLOTS: usize = 8192;
/// Longer arguments would take too much memory to keep.
const MAX_WORDS: usize = 32;

/// A function with a status.
type Outcome = (FunctionId, Option<u32>);

pub struct Speller {
    results: FxHashMap<Outcome, Option<Text>>,
    /// Each has the latest call that hashed to it: its outcome, its words, and their text.
    slots: Vec<(Option<Outcome>, Vec<u64>, Option<Text>)>,
}

impl Speller {
    pub fn new() -> Self {
        Self { results: FxHashMap::default(), slots: vec![Default::default(); SLOTS + 1] }
    }

    /// Its result and its arguments.
    #[inline]
    pub fn spell(&mut self, call: &HostCall) -> [Option<&Text>; 2] {
        let (outcome, words) = ((call.stored.function, call.stored.status), call.stored.arguments);
        let result = self.results.entry(outcome).or_insert_with(|| {
            call.status().map(|status| Shown(&status).to_string().into_bytes().into())
        });
        let slot = match words.len() {
            ..=MAX_WORDS => FxBuildHasher.hash_one((outcome, words)) as usize % SLOTS,
            _ => SLOTS,
        };
        let (known_outcome, known_words, text) = &mut self.slots[slot];
        // A call that cannot be decoded is counted each time.
        if *known_outcome != Some(outcome) || known_words != words || text.is_none() {
            (*known_outcome, *text) = (Some(outcome), arguments(call));
            words.clone_into(known_words);
        }
        [result.as_ref(), text.as_ref()]
    }
}

fn arguments(call: &HostCall) -> Option<Text> {
    let decoded = call.decode()?;
    let arguments = decoded.arguments.into_iter().map(|argument| (argument.name, argument.value));
    let returned = decoded.returned.map(|value| ("returned", value));
    Some(json::object(&Vec::from_iter(arguments.chain(returned))).into())
}

//! The call stacks of a process, with the names that its files give their addresses.

mod symbols;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use serde::Serialize;
use xputrace_format::call_stacks::Binary;
use xputrace_format::{BinaryId, StackId};

use super::Process;

/// An inlined call has a frame of its own, at the address of the frame around it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Frame {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// `None` for code in no file.
    pub binary: Option<String>,
    pub address: u64,
    /// Why it has no name, if its file could not be trusted or read.
    pub refusal: Option<&'static str>,
}

impl fmt::Display for Frame {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.function.iter().try_for_each(|function| write!(out, "{function} "))?;
        if let (Some(file), Some(line)) = (&self.file, self.line) {
            write!(out, "at {file}:{line} ")?;
        }
        match self.binary.as_ref().and_then(|path| path.rsplit('/').next()) {
            Some(name) => write!(out, "[{name}+{:#x}]", self.address)?,
            None => write!(out, "[{:#x}]", self.address)?,
        }
        self.refusal.iter().try_for_each(|why| write!(out, " <{why}>"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CallStack {
    /// Innermost first, and shared between stacks.
    by_address: Vec<Arc<[Frame]>>,
    /// Its outermost frames were not recorded.
    pub is_cut: bool,
}

impl CallStack {
    pub fn frames(&self) -> impl Iterator<Item = &Frame> {
        self.by_address.iter().flat_map(|frames| frames.iter())
    }

    pub fn lines(&self) -> impl Iterator<Item = String> {
        self.frames().map(Frame::to_string).chain(self.is_cut.then(|| "<more frames>".into()))
    }
}

type Named = BTreeMap<u64, Arc<[Frame]>>;

/// The ranks of a job have the same files, whose debug information is slow to read.
static NAMED: LazyLock<Mutex<HashMap<Binary, Named>>> = LazyLock::new(Mutex::default);

impl Process {
    /// The first use reads the files that the stacks pass through.
    pub fn call_stack(&self, id: StackId) -> Option<&CallStack> {
        self.call_stacks.get_or_init(|| self.name_stacks()).get(&id)
    }

    fn name_stacks(&self) -> BTreeMap<StackId, CallStack> {
        let definitions = self.definitions();
        let mut wanted = BTreeMap::<BinaryId, BTreeSet<u64>>::new();
        for &(binary, address) in definitions.call_stacks.values().flat_map(|stack| &stack.frames) {
            wanted.entry(binary).or_default().insert(address);
        }
        let mut all = NAMED.lock().unwrap_or_else(PoisonError::into_inner);
        for (id, mut addresses) in wanted {
            let Some(binary) = definitions.binaries.get(&id) else { continue };
            let named = all.entry(binary.clone()).or_default();
            addresses.retain(|address| !named.contains_key(address));
            if !addresses.is_empty() {
                named.extend(addresses.iter().copied().zip(symbols::name(binary, &addresses)));
            }
        }
        let frames = |&(binary, address): &(BinaryId, u64)| {
            let named = definitions.binaries.get(&binary).and_then(|it| all.get(it)?.get(&address));
            named.cloned().unwrap_or_else(|| [Frame { address, ..Frame::default() }].into())
        };
        let stacks = definitions.call_stacks.iter().map(|(&id, stack)| {
            (
                id,
                CallStack {
                    by_address: stack.frames.iter().map(frames).collect(),
                    is_cut: stack.is_cut,
                },
            )
        });
        stacks.collect()
    }
}

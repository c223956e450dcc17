//! What each call does to the memory of its process.

use xputrace_format::note::MemoryKind;
use xputrace_format::schema::{Function, Returns, Role, Scalar};
use xputrace_format::{DecodedCall, Value};

use super::Allocation;
use crate::model::{HostCall, Time};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Key {
    Pointer(u64),
    Object(u64),
}

pub(super) enum Change {
    Made { key: Key, allocation: Option<Allocation>, parent: Option<Key>, context: u64 },
    Retained(Key),
    Released(Key),
    ContextDestroyed(u64),
}

#[derive(Clone, Copy)]
pub(super) enum Meaning {
    /// Unless its arguments say that it lies on the host, or within a buffer.
    Allocate(MemoryKind),
    /// A sub-buffer, or an object that another API allocated.
    View,
    Retain,
    Release,
    DestroyContext,
}

/// The first of these that is in an allocating function's name gives the kind.
const KINDS: &[(&[&str], MemoryKind)] = &[
    (&["Image"], MemoryKind::Image),
    (&["Host"], MemoryKind::Host),
    (&["Shared", "SVM"], MemoryKind::Shared),
    (&["Device", "Buffer", "Pipe", "PhysicalMem"], MemoryKind::Device),
];
const HOST_FLAGS: &[&str] =
    &["CL_MEM_ALLOC_HOST_PTR", "CL_MEM_USE_HOST_PTR", "ZE_PHYSICAL_MEM_FLAG_ALLOCATE_ON_HOST"];
/// The arguments that name what is made, kept or freed.
const SUBJECTS: &[&str] = &[
    "pptr",
    "phImage",
    "phPhysicalMemory",
    "memobj",
    "ptr",
    "svm_pointer",
    "svm_pointers",
    "hImage",
    "hPhysicalMemory",
];

impl Meaning {
    pub fn of(function: &Function) -> Option<Self> {
        let name = function.name.as_str();
        let gives_memory =
            matches!(&function.returns, Returns::Value(Scalar::Handle(of)) if of == "cl_mem");
        match (function.role, name) {
            (Role::Allocate, _) => {
                let fits = |words: &[&str]| words.iter().any(|word| name.contains(word));
                KINDS.iter().find(|(words, _)| fits(words)).map(|&(_, kind)| Self::Allocate(kind))
            }
            (Role::Free, _) | (_, "clEnqueueSVMFree" | "clEnqueueSVMFreeARM") => {
                Some(Self::Release)
            }
            (_, "clRetainMemObject") => Some(Self::Retain),
            (_, "zeContextDestroy") => Some(Self::DestroyContext),
            _ => gives_memory.then_some(Self::View),
        }
    }

    pub fn changes(self, call: &HostCall) -> Vec<(Time, Change)> {
        let Some(decoded) = (call.stored.status == Some(0)).then(|| call.decode()).flatten() else {
            return Vec::new();
        };
        let find = |name| find(&decoded, name);
        let context = find("hContext").and_then(number).unwrap_or(0);
        let subject = decoded.returned.as_ref().or_else(|| SUBJECTS.iter().find_map(|it| find(it)));
        let keys = match subject {
            Some(Value::List { items, .. }) => items.iter().filter_map(key).collect(),
            subject => Vec::from_iter(subject.and_then(key)),
        };
        let change = |key| match self {
            Self::Retain => (call.start, Change::Retained(key)),
            Self::Release | Self::DestroyContext => (call.start, Change::Released(key)),
            Self::Allocate(_) | Self::View => {
                let parent = find("buffer").and_then(self::key);
                let allocation = self.allocation(call, &decoded, key).filter(|_| parent.is_none());
                (call.end, Change::Made { key, allocation, parent, context })
            }
        };
        match self {
            Self::DestroyContext => vec![(call.start, Change::ContextDestroyed(context))],
            // The program's callback frees them, if anything does.
            _ if find("pfn_free_func").and_then(key).is_some() => Vec::new(),
            _ => keys.into_iter().map(change).collect(),
        }
    }

    fn allocation(self, call: &HostCall, decoded: &DecodedCall, key: Key) -> Option<Allocation> {
        let (Key::Pointer(address) | Key::Object(address)) = key;
        let Self::Allocate(mut kind) = self else { return None };
        if let (MemoryKind::Device, Some(Value::Flags { names, .. })) =
            (kind, find(decoded, "flags"))
            && names.iter().any(|name| HOST_FLAGS.contains(name))
        {
            kind = MemoryKind::Host;
        }
        let amount = |name| find(decoded, name).and_then(number);
        let of_pipe = || amount("pipe_packet_size")?.checked_mul(amount("pipe_max_packets")?);
        let bytes = amount("size").or_else(of_pipe);
        Some(Allocation { function: call.stored.function, kind, bytes, start: call.end, address })
    }
}

/// An argument, or else a field of one.
fn find<'c, 's>(call: &'c DecodedCall<'s>, wanted: &str) -> Option<&'c Value<'s>> {
    let arguments = call.arguments.iter().map(|argument| (argument.name, &argument.value));
    let fields = call.arguments.iter().flat_map(|argument| match &argument.value {
        Value::Struct { fields, .. } => &fields[..],
        _ => &[],
    });
    let mut all = arguments.chain(fields.map(|(name, value)| (*name, value)));
    all.find_map(|(name, value)| (name == wanted).then_some(value))
}

fn number(value: &Value) -> Option<u64> {
    match *value {
        Value::Unsigned(number) | Value::Handle(number) => Some(number),
        _ => None,
    }
}

/// `None` for null.
fn key(value: &Value) -> Option<Key> {
    match *value {
        Value::Address(address @ 1..) => Some(Key::Pointer(address)),
        Value::Handle(handle @ 1..) => Some(Key::Object(handle)),
        _ => None,
    }
}

//! The objects and memory that a process made, and when it gave each up.
//!
//! One lives from the end of the call that made it to the start of the call that gave up the
//! program's last reference. The driver may keep it for longer.

use rustc_hash::FxHashMap;
use xputrace_format::note::MemoryKind;
use xputrace_format::schema::{Api, Direction, Function, Pointee, Returns, Scalar, Type};
use xputrace_format::{FunctionId, Value};

use super::allocations::in_time_order;
use super::{Allocation, Batch, HostCall, MemoryEvent, MemoryFunctions, Part, Process, Time};

/// Memory has rules of its own, and releasing a whole device does nothing.
pub const UNCOUNTED_TYPES: &[&str] =
    &["cl_mem", "cl_device_id", "ze_image_handle_t", "ze_physical_mem_handle_t"];
pub const EVENT: &str = "cl_event";
/// A program that leaks an event with each launch would otherwise take any amount of memory.
const MAX_LIVE: usize = if cfg!(test) { 4 } else { 100_000 };

pub struct Lifetime<'p> {
    /// A handle's C type, or a kind of memory.
    pub kind: &'p str,
    pub handle: u64,
    pub made_by: FunctionId,
    pub bytes: Option<u64>,
    pub start: Time,
    /// `None` unless the call that released it is in the trace.
    pub end: Option<Time>,
    /// `None` if too many others were alive to follow it.
    pub is_released: Option<bool>,
}

/// What a call that succeeds does to an object other than memory.
#[derive(Clone, Copy)]
pub struct Effect<'p> {
    /// The handle's C type.
    pub object: &'p str,
    pub change: Change,
    /// That has the handle, unless it is returned.
    parameter: Option<&'p str>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Made,
    /// Made, unless the word at this place among the arguments is null.
    MadeIfAsked(usize),
    Retained,
    Released,
}

impl<'p> Effect<'p> {
    pub fn of(function: &'p Function) -> Option<Self> {
        let says = |words: &[&str]| words.iter().any(|word| function.name.contains(word));
        let each = |pick: fn(&Type) -> Option<&str>, change| {
            function.params.iter().filter_map(move |param| {
                Some(Self { object: pick(&param.ty)?, change, parameter: Some(&param.name) })
            })
        };
        match (function.api, &function.returns) {
            (Api::OpenCl, _) if says(&["Enqueue"]) => {
                let mut on_entry = function.params.iter().filter(|param| param.ty.fits_a_word());
                let place = on_entry.position(|param| output(&param.ty) == Some(EVENT))?;
                each(output, Change::MadeIfAsked(place)).find(|effect| effect.object == EVENT)
            }
            (Api::OpenCl, Returns::Value(Scalar::Handle(object)))
                if says(&["Create", "Clone", "Link"]) =>
            {
                Some(Self { object, change: Change::Made, parameter: None })
            }
            (Api::OpenCl, _) if says(&["Retain"]) => each(handle, Change::Retained).next(),
            (Api::OpenCl, _) if says(&["Release"]) => each(handle, Change::Released).next(),
            (Api::LevelZero, _) if says(&["Create", "Open"]) && !says(&["Mem"]) => {
                each(output, Change::Made).next()
            }
            (Api::LevelZero, _) if says(&["Destroy", "CloseIpc"]) && !says(&["Mem"]) => {
                each(handle, Change::Released).next_back()
            }
            _ => None,
        }
    }

    #[inline]
    fn applies_to(&self, call: &HostCall) -> bool {
        let is_null = |place| call.stored.arguments.get(place) == Some(&0);
        call.stored.status == Some(0)
            && !matches!(self.change, Change::MadeIfAsked(place) if is_null(place))
    }

    fn handle_in(&self, call: &HostCall) -> Option<u64> {
        let decoded = self.applies_to(call).then(|| call.decode())??;
        let argument = decoded.arguments.into_iter().find(|it| Some(it.name) == self.parameter);
        match argument.map(|argument| argument.value).or(decoded.returned)? {
            Value::Handle(handle @ 1..) => Some(handle),
            _ => None,
        }
    }
}

fn handle(ty: &Type) -> Option<&str> {
    match ty {
        Type::Scalar(Scalar::Handle(name)) => Some(name),
        _ => None,
    }
}

fn output(ty: &Type) -> Option<&str> {
    match ty {
        Type::Pointer(Direction::Out, to) => match &**to {
            Pointee::One(one) => handle(one),
            _ => None,
        },
        _ => None,
    }
}

/// The functions of a process that make, keep or release anything.
pub struct ObjectFunctions<'p> {
    /// Each with whether it concerns memory.
    effects: FxHashMap<FunctionId, (Option<Effect<'p>>, bool)>,
    memory: MemoryFunctions,
}

impl<'p> ObjectFunctions<'p> {
    /// There are none if calls were left out, since any release may be among them.
    pub fn of(process: &'p Process) -> Self {
        let memory = MemoryFunctions::of(process);
        let functions = process.definitions().schema.functions().filter(|_| !process.omits().calls);
        let effects = functions.filter_map(|(id, function)| {
            let effect = Effect::of(function).filter(|it| !UNCOUNTED_TYPES.contains(&it.object));
            (effect.is_some() || memory.contains(id)).then_some((id, (effect, memory.contains(id))))
        });
        Self { effects: effects.collect(), memory }
    }

    #[inline]
    pub fn concerns(&self, call: &HostCall) -> bool {
        let function = call.stored.function;
        self.effects.get(&function).is_some_and(|&(effect, is_of_memory)| {
            is_of_memory || effect.is_some_and(|effect| effect.applies_to(call))
        })
    }

    /// `parts` may leave out those with no call that [`concerns`](Self::concerns) objects.
    pub fn lifetimes(&self, parts: Vec<Part>, visit: impl FnMut(Lifetime<'p>)) {
        let mut live = Live { objects: FxHashMap::default(), visit };
        self.memory.replay(parts.clone(), |event| match event {
            MemoryEvent::Allocated(Allocation { function, kind, bytes, start, address }) => {
                live.make((memory_name(kind), address), function, bytes, start);
            }
            MemoryEvent::Freed(freed, at) => live.end((memory_name(freed.kind), freed.address), at),
        });
        let change = |call: &HostCall| {
            let effect = self.effects.get(&call.stored.function)?.0?;
            let is_made = !matches!(effect.change, Change::Retained | Change::Released);
            let key = (effect.object, effect.handle_in(call)?);
            Some((
                if is_made { call.end } else { call.start },
                (key, effect.change, call.stored.function),
            ))
        };
        let changes = |batch: &Batch| batch.calls().filter_map(|call| change(&call)).collect();
        in_time_order(parts, changes, |at, (key, change, function)| {
            match (change, live.objects.get_mut(&key)) {
                (Change::Made | Change::MadeIfAsked(_), _) => live.make(key, function, None, at),
                (Change::Retained, Some((_, references))) => *references += 1,
                (Change::Released, Some((_, references @ 2..))) => *references -= 1,
                (Change::Released, _) => live.end(key, Some(at)),
                (Change::Retained, None) => {}
            }
        });
        live.let_go(usize::MAX, Some(false));
    }
}

fn memory_name(kind: MemoryKind) -> &'static str {
    match kind {
        MemoryKind::Host => "host memory",
        MemoryKind::Device => "device memory",
        MemoryKind::Shared => "shared memory",
        MemoryKind::Image => "image",
        MemoryKind::Plain | MemoryKind::Unknown => "memory",
    }
}

struct Live<'p, F> {
    /// By kind and handle, each with the number of references.
    objects: FxHashMap<(&'p str, u64), (Lifetime<'p>, u64)>,
    visit: F,
}

impl<'p, F: FnMut(Lifetime<'p>)> Live<'p, F> {
    fn make(&mut self, key: (&'p str, u64), made_by: FunctionId, bytes: Option<u64>, start: Time) {
        // If the handle is in use, the call that released it was lost.
        self.end(key, None);
        if self.objects.len() >= MAX_LIVE {
            self.let_go(MAX_LIVE / 2, None);
        }
        let (kind, handle) = key;
        let life = Lifetime { kind, handle, made_by, bytes, start, end: None, is_released: None };
        self.objects.insert(key, (life, 1));
    }

    fn end(&mut self, key: (&'p str, u64), end: Option<Time>) {
        if let Some((life, _)) = self.objects.remove(&key) {
            (self.visit)(Lifetime { end, is_released: Some(true), ..life });
        }
    }

    /// The youngest: the oldest are contexts, queues and the like, which are worth following.
    fn let_go(&mut self, count: usize, is_released: Option<bool>) {
        let mut by_age =
            Vec::from_iter(self.objects.iter().map(|(&key, (life, _))| (life.start, key)));
        by_age.sort_unstable();
        for (_, key) in &by_age[by_age.len().saturating_sub(count)..] {
            let (life, _) = self.objects.remove(key).expect("it was listed");
            (self.visit)(Lifetime { is_released, ..life });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn beyond_the_limit_each_object_is_still_reported_once_and_the_oldest_are_followed() {
        let mut seen = Vec::new();
        let visit = |life: Lifetime| seen.push((life.handle, life.is_released));
        let mut live = Live { objects: FxHashMap::default(), visit };
        (0..5).for_each(|nth| live.make((EVENT, nth), FunctionId(0), None, Time(nth as i64)));
        [0, 3].into_iter().for_each(|nth| live.end((EVENT, nth), Some(Time(9))));
        live.let_go(usize::MAX, Some(false));
        assert_eq!(
            seen,
            [(2, None), (3, None), (0, Some(true)), (1, Some(false)), (4, Some(false))]
        );
    }
}

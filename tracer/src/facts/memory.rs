//! Which kind of memory lies at an address, so that each copy can be labelled with its route.
//!
//! An OpenCL buffer that lies on the host is entered as the one byte that its handle points to.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};

use opencl_sys::{CL_MEM_ALLOC_HOST_PTR, CL_MEM_USE_HOST_PTR};
use rustc_hash::FxHashMap;
use xputrace_format::LabelId;
use xputrace_format::note::{Category, Label, MemoryKind, Route};

use super::with_session;
use crate::Handle;
use crate::arrays::elements;
use crate::calls::{self, FUNCTION_COUNT};
use crate::session::Session;
use crate::sync::Lock;

const KINDS: usize = MemoryKind::Unknown as usize + 1;

/// Goes up with each change to the ranges. The program orders a copy after the allocation that it
/// uses, so `Relaxed` is enough.
static CHANGES: AtomicU64 = AtomicU64::new(1);

thread_local! {
    /// The spans that this thread looked up last, and what [`CHANGES`] was then.
    static RECENT: (Cell<u64>, Cell<[Span; 4]>) =
        const { (Cell::new(0), Cell::new([Span::EMPTY; 4])) };
}

/// An allocation, or the gap between two.
#[derive(Clone, Copy)]
struct Span {
    start: usize,
    end: usize,
    kind: MemoryKind,
}

impl Span {
    const EMPTY: Self = Self { start: 0, end: 0, kind: MemoryKind::Unknown };
}

/// By their start, each with the context or buffer that it belongs to. None overlaps another.
#[derive(Default)]
struct Ranges(BTreeMap<usize, (Span, Handle)>);

impl Ranges {
    fn around(&self, address: usize) -> Span {
        let before = self.0.range(..=address).next_back().map_or(Span::EMPTY, |(_, found)| found.0);
        if address < before.end {
            return before;
        }
        let end = self.0.range(address..).next().map_or(usize::MAX, |(&start, _)| start);
        Span { start: before.end, end, kind: MemoryKind::Plain }
    }

    fn insert(&mut self, start: usize, size: u64, kind: MemoryKind, owner: Handle) {
        let end = start.saturating_add(size.max(1) as usize);
        while let Some((&old, _)) =
            self.0.range(..end).next_back().filter(|old| old.1.0.end > start)
        {
            self.0.remove(&old);
        }
        self.0.insert(start, (Span { start, end, kind }, owner));
    }
}

#[derive(Default)]
struct HostBuffer {
    references: u64,
    mappings: Vec<usize>,
}

#[derive(Default)]
struct Known {
    ranges: Ranges,
    host_buffers: FxHashMap<Handle, HostBuffer>,
}

pub(super) struct State {
    known: Lock<Known>,
    /// Spares the retains, releases and maps of a program that has none.
    has_host_buffers: AtomicBool,
    /// By function, and then by route. Zero until it has been used.
    labels: Box<[OnceLock<Box<[AtomicU32; KINDS * KINDS]>>]>,
}

impl Default for State {
    fn default() -> Self {
        let labels = (0..FUNCTION_COUNT).map(|_| OnceLock::new()).collect();
        Self { known: Lock::default(), has_host_buffers: AtomicBool::new(false), labels }
    }
}

fn change<T>(work: impl FnOnce(&mut Known) -> Option<T>) -> Option<T> {
    with_session(|session| {
        let mut known = session.facts.memory.known.lock();
        let outcome = work(&mut known)?;
        CHANGES.fetch_add(1, Relaxed);
        Some(outcome)
    })
}

#[inline]
fn has_host_buffers() -> bool {
    Session::existing().is_some_and(|found| found.facts.memory.has_host_buffers.load(Relaxed))
}

fn change_host_buffers(work: impl FnOnce(&mut Known) -> Option<()>) {
    if has_host_buffers() {
        change(work);
    }
}

#[inline]
pub fn kind_at(address: *mut c_void) -> MemoryKind {
    let address = address as usize;
    let found = RECENT.with(|(changes, spans)| {
        let holds = |span: &Span| (span.start..span.end).contains(&address);
        spans.get().into_iter().find(holds).filter(|_| changes.get() == CHANGES.load(Relaxed))
    });
    found.or_else(|| look_up(address)).map_or(MemoryKind::Unknown, |span| span.kind)
}

#[inline(never)]
fn look_up(address: usize) -> Option<Span> {
    with_session(|session| {
        let known = session.facts.memory.known.lock();
        let (span, now) = (known.ranges.around(address), CHANGES.load(Relaxed));
        RECENT.with(|(changes, spans)| {
            let is_stale = changes.replace(now) != now;
            let [a, b, c, _] = if is_stale { [Span::EMPTY; 4] } else { spans.get() };
            spans.set([span, a, b, c]);
        });
        Some(span)
    })
}

#[inline]
pub fn kind_of_buffer(buffer: Handle) -> MemoryKind {
    match has_host_buffers() && kind_at(buffer.0 as *mut c_void) == MemoryKind::Host {
        true => MemoryKind::Host,
        false => MemoryKind::Device,
    }
}

/// The label of the function's copies along `route`.
#[inline]
pub fn label(function: usize, category: Category, route: Route) -> Option<LabelId> {
    let Session { facts, timing, .. } = Session::existing()?;
    let labels = facts.memory.labels[function]
        .get_or_init(|| Box::new([const { AtomicU32::new(0) }; KINDS * KINDS]));
    let slot = &labels[route.from as usize * KINDS + route.to as usize];
    if slot.load(Relaxed) == 0 {
        let label = Label { category, route: Some(route), ..Label::default() };
        slot.store(timing.label_with_facts(label, calls::name(function).to_bytes()).0, Relaxed);
    }
    Some(LabelId(slot.load(Relaxed)))
}

pub fn allocated(owner: Handle, start: *mut c_void, size: u64, kind: MemoryKind) {
    if !start.is_null() {
        change(|known| {
            known.ranges.insert(start as usize, size, kind, owner);
            Some(())
        });
    }
}

/// Forgets the range first, since another thread may be given its address before `call` returns.
pub fn free(start: *mut c_void, call: impl FnOnce() -> (u64, u32)) -> u64 {
    let forgotten = change(|known| known.ranges.0.remove(&(start as usize)));
    let (result, status) = call();
    if let Some((span, owner)) = forgotten.filter(|_| status != 0) {
        allocated(owner, start, (span.end - span.start) as u64, span.kind);
    }
    result
}

pub unsafe fn freed_by_queue(count: u32, starts: *const *mut c_void, callback: *mut c_void) {
    // A callback frees them itself, if at all.
    if callback.is_null() {
        // SAFETY: the call succeeded.
        for &start in unsafe { elements(starts, count) } {
            change(|known| known.ranges.0.remove(&(start as usize)));
        }
    }
}

pub fn owner_destroyed(owner: Handle) {
    change(|known| {
        known.ranges.0.retain(|_, (_, found)| *found != owner);
        Some(())
    });
}

pub fn buffer_created(buffer: u64, flags: u64) {
    if flags & (CL_MEM_ALLOC_HOST_PTR | CL_MEM_USE_HOST_PTR) != 0 {
        Session::existing()
            .inspect(|found| found.facts.memory.has_host_buffers.store(true, Relaxed));
        change(|known| {
            let buffer = Handle(buffer as usize);
            known.host_buffers.insert(buffer, HostBuffer { references: 1, mappings: Vec::new() });
            known.ranges.insert(buffer.0, 1, MemoryKind::Host, buffer);
            Some(())
        });
    }
}

pub fn sub_buffer_created(buffer: u64, parent: Handle) {
    if kind_of_buffer(parent) == MemoryKind::Host {
        buffer_created(buffer, CL_MEM_ALLOC_HOST_PTR);
    }
}

pub fn buffer_retained(buffer: Handle) {
    change_host_buffers(|known| {
        known.host_buffers.get_mut(&buffer)?.references += 1;
        None
    });
}

pub fn releasing_buffer(buffer: Handle) {
    change_host_buffers(|known| {
        let found = known.host_buffers.get_mut(&buffer)?;
        found.references -= 1;
        (found.references == 0).then_some(())?;
        for start in known.host_buffers.remove(&buffer)?.mappings.iter().chain([&buffer.0]) {
            known.ranges.0.remove(start);
        }
        Some(())
    });
}

/// Mapping a host buffer is OpenCL's way to get pinned memory.
pub fn buffer_mapped(buffer: Handle, start: u64, size: u64) {
    change_host_buffers(|known| {
        let (start, found) = (start as usize, known.host_buffers.get_mut(&buffer)?);
        // A buffer made from SVM or USM maps to that allocation, which stays what it is.
        let around = known.ranges.around(start);
        if around.kind == MemoryKind::Plain || found.mappings.contains(&around.start) {
            found.mappings.push(start);
        }
        (around.kind == MemoryKind::Plain)
            .then(|| known.ranges.insert(start, size, MemoryKind::Host, buffer))
    });
}

pub fn buffer_unmapped(buffer: Handle, start: *mut c_void) {
    change_host_buffers(|known| {
        let (start, mappings) =
            (start as usize, &mut known.host_buffers.get_mut(&buffer)?.mappings);
        mappings.swap_remove(mappings.iter().position(|&mapped| mapped == start)?);
        (!mappings.contains(&start)).then(|| known.ranges.0.remove(&start)).map(drop)
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use MemoryKind::*;

    #[test]
    fn a_new_range_replaces_those_that_it_overlaps() {
        let mut ranges = Ranges::default();
        for (start, size, kind) in
            [(10, 10, Host), (20, 10, Shared), (40, 5, Host), (25, 16, Device)]
        {
            ranges.insert(start, size, kind, Handle::NULL);
        }
        let kinds = [9, 10, 19, 20, 25, 40, 41, usize::MAX].map(|at| ranges.around(at).kind);
        assert_eq!(kinds, [Plain, Host, Host, Plain, Device, Device, Plain, Plain]);
        assert_eq!((ranges.around(22).start, ranges.around(22).end), (20, 25));
    }
}

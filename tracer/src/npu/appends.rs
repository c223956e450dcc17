//! Putting a graph in a list, between two timestamps where that changes nothing for the program.

use xputrace_format::note::Category;
use xputrace_format::settings::Api;

use super::layers::Profile;
use super::runs::{self, Site};
use super::stamps::{Pair, Supply};
use super::{State, graphs, if_used, twins, with_state};
use crate::calls::Context;
use crate::control::selection::may_time;
use crate::timing::Timing;
use crate::ze::{ok, succeeded};
use crate::{Dispatch, Handle, note_problem};

/// The arguments that we may change, as their registers hold them.
#[derive(Clone, Copy)]
pub struct Append {
    pub graph: u64,
    /// `None` for an initialisation.
    pub query: Option<u64>,
    pub signal: u64,
    /// Count and array.
    pub waits: (u64, u64),
}

const NO_WAITS: (u64, u64) = (0, 0);

/// A mutable command's id is its index in the list, so the start stamp has to come before the id.
#[inline]
pub fn taking_id(list: Handle) {
    if_used(|state| {
        state.lists.get(&list).filter(|list| !list.is_immediate && !list.has_open_id)?;
        let pair = state.stamp_start(list, NO_WAITS);
        state.lists.get_mut(&list).map(|list| (list.early_stamp, list.has_open_id) = (pair, true))
    });
}

/// Any other command now stands between an early stamp and the graph.
#[inline(always)]
pub fn other(list: Handle) {
    if_used(|state| {
        state.lists.get_mut(&list).map(|list| (list.early_stamp, list.has_open_id) = (None, false))
    });
}

pub unsafe fn graph(
    context: Context,
    list: Handle,
    given: Append,
    call: impl Fn(Append) -> u64,
) -> u64 {
    let graph = Handle(given.graph as usize);
    if twins::are_wanted() {
        with_state(|state, _| state.graphs.get_mut(&graph).map(|graph| graph.is_listed = true));
    }
    if given.query.is_some() {
        // SAFETY: the arguments are the program's.
        return unsafe { timed(context, list, given, call) };
    }
    twins::repeat(graph, |twin| {
        call(Append { graph: twin, query: None, signal: 0, waits: NO_WAITS })
    });
    // Intel's driver initialises the graph within the call, and leaves the device nothing to do.
    let initialize = |append| graphs::note_initialization(graph, || call(append));
    // SAFETY: as above.
    unsafe { timed(context, list, given, initialize) }
}

/// # Safety
/// The arguments are those of the program's call.
unsafe fn timed(
    context: Context,
    list: Handle,
    given: Append,
    call: impl Fn(Append) -> u64,
) -> u64 {
    let graph = Handle(given.graph as usize);
    // SAFETY: the arguments are the program's.
    let planned = unsafe {
        graphs::adopt_if_unseen(context.next, graph);
        with_state(|state, timing| state.plan(timing, context, list, given))
    };
    let Some((changed, mut site, is_immediate)) = planned else {
        let result = call(given);
        if succeeded(result) {
            note_problem(
                "some NPU inferences are missing, because their graph or list was made unseen",
            );
        }
        return result;
    };
    let append = |site: Site, arguments| {
        if is_immediate {
            // Each append waits for the one before, so an end stamp would block the caller.
            runs::append_immediate(context, list, site, || call(arguments))
        } else {
            call(arguments)
        }
    };
    let mut result = append(site, changed);
    if !succeeded(result) && changed.graph != given.graph {
        // The driver may lack memory for the twin alone.
        // An immediate list's refused run has already released its query.
        let profile = site.profile.take().filter(|_| !is_immediate);
        with_state(|_, _| profile.map(Profile::release));
        result = append(site, Append { graph: given.graph, query: given.query, ..changed });
        if succeeded(result) {
            with_state(|state, _| state.stop_using_twin(graph));
            note_problem(
                "some layer times are missing, because the NPU driver refused to run a graph's copy for profiling",
            );
        }
    }
    if is_immediate {
        return result;
    }
    if let Some(pair) = site.pair.filter(|_| succeeded(result)) {
        // The program's event comes last, since it may destroy the list as soon as that is set.
        let signal = Handle(given.signal as usize);
        // SAFETY: the list is open, and the event is the program's argument.
        unsafe {
            if stamp(context.next, list, pair.end(), NO_WAITS, signal).is_none() {
                site.pair = None;
                if signal != Handle::NULL {
                    result = context.next.zeCommandListAppendSignalEvent(list, signal).into();
                }
            }
        }
    }
    with_state(|state, _| {
        if !succeeded(result) {
            return site.profile.map(Profile::release);
        }
        let site = state.runs.add_site(site);
        let list = state.lists.get_mut(&list)?;
        // An initialisation puts no command in a list of Intel's driver.
        list.has_open_id &= given.query.is_none();
        list.sites.push(site);
        Some(())
    });
    result
}

/// An NPU starts a command before the ones ahead of it have ended, unless a barrier is between.
///
/// # Safety
/// The list is valid, and the events are ones that the program gave for it.
unsafe fn stamp(
    next: &Dispatch,
    list: Handle,
    to: *mut u64,
    (count, waits): (u64, u64),
    signal: Handle,
) -> Option<()> {
    // SAFETY: the caller vouches for the handles, and `to` is in a block of the list's context.
    unsafe {
        ok(next.zeCommandListAppendBarrier(
            list,
            Handle::NULL,
            count as u32,
            waits as *const Handle,
        ))?;
        ok(next.zeCommandListAppendWriteGlobalTimestamp(
            list,
            to.cast(),
            signal,
            0,
            std::ptr::null(),
        ))
    }
}

impl State {
    fn stamp_start(&mut self, handle: Handle, waits: (u64, u64)) -> Option<Pair> {
        let list = self.lists.get_mut(&handle).filter(|_| may_time(Api::Npu))?;
        let supply = self.stamps.entry(list.context).or_insert_with(|| Supply::new(list.next));
        let pair = supply.take(list.context)?;
        list.pairs.push(pair);
        // SAFETY: the list is live, and the events are those of the program's call.
        unsafe { stamp(list.next, handle, pair.start(), waits, Handle::NULL) }.map(|()| pair)
    }

    /// The arguments to call with, what to remember, and whether the list is immediate.
    ///
    /// # Safety
    /// `given` holds the arguments of the program's call.
    unsafe fn plan(
        &mut self,
        timing: &Timing,
        context: Context,
        handle: Handle,
        given: Append,
    ) -> Option<(Append, Site, bool)> {
        let graph = Handle(given.graph as usize);
        let (list, known) = (self.lists.get_mut(&handle)?, self.graphs.get(&graph)?);
        let (is_immediate, early_stamp) = (list.is_immediate, list.early_stamp.take());
        let has_open_id = list.has_open_id;
        let (next, mut changed) = (context.next, given);
        let (mut label, mut profile) = (known.label, None);
        let twin = known.twin.as_ref().filter(|_| known.is_twin_current);
        match (given.query, twin.map(|twin| twin.handle)) {
            (None, _) => {
                label = timing
                    .label(Category::GraphSetup, format!("initialise {}", known.name).as_bytes());
            }
            (Some(0), None) => {}
            (Some(0), Some(twin)) => {
                // SAFETY: the twin lives as long as its graph.
                profile = unsafe { Profile::own(next, graph, twin) };
                if let Some(profile) = profile {
                    (changed.graph, changed.query) = (twin.0 as u64, Some(profile.query.0 as u64));
                }
            }
            (Some(query), _) => {
                profile =
                    Some(Profile { next, graph, query: Handle(query as usize), own_pool: None });
            }
        }
        let pair = match early_stamp {
            _ if is_immediate => None,
            // The driver submits no job for a list of initialisations, unless it has our stamps.
            _ if given.query.is_none() => None,
            None if has_open_id => None,
            // The time spent waiting would count as the graph's.
            Some(_) if given.waits.0 as u32 > 0 => None,
            Some(pair) => Some(pair),
            None if timing.selector.is_never_timed(Api::Npu, label) => None,
            None => self.stamp_start(handle, given.waits),
        };
        if pair.is_some() {
            (changed.signal, changed.waits) = (0, NO_WAITS);
        }
        let appended_by = (!is_immediate).then(|| context.call.moment());
        let site = Site {
            list: handle,
            label,
            appended_by,
            signal: Handle(given.signal as usize),
            pair,
            profile,
        };
        Some((changed, site, is_immediate))
    }
}

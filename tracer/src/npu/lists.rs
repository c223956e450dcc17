//! An NPU's command lists, and the graphs that have been put in them.

use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;

use xputrace_format::DeviceId;
use ze_sys::*;

use super::runs::SiteId;
use super::stamps::Pair;
use super::{IS_USED, State, if_used, with_state};
use crate::ze::{ok, succeeded};
use crate::{Dispatch, Handle, level_zero};

pub(super) struct List {
    pub next: &'static Dispatch,
    pub context: Handle,
    pub device: DeviceId,
    pub is_immediate: bool,
    /// An immediate list whose appends return only once their work has ended.
    pub is_synchronous: bool,
    /// Of a regular list, in order.
    pub sites: Vec<SiteId>,
    /// All that its commands write to.
    pub pairs: Vec<Pair>,
    /// Its last command is this pair's start stamp, which was put in before an id was taken.
    pub early_stamp: Option<Pair>,
    /// An id names whichever command comes next, so that must not be one of ours.
    pub has_open_id: bool,
}

/// `queue_desc` is given for an immediate list.
pub unsafe fn created(
    next: &'static Dispatch,
    context: Handle,
    device: Handle,
    queue_desc: Option<*const c_void>,
    list: *const Handle,
    result: u64,
) -> u64 {
    with_state(|state, _| {
        succeeded(result).then_some(())?;
        // SAFETY: the call succeeded, so the device is valid and the handle has been stored.
        let (device, list) = unsafe {
            ((*state.devices.entry(device).or_insert_with(|| id_if_npu(next, device)))?, *list)
        };
        IS_USED.store(true, Relaxed);
        // SAFETY: the driver has accepted the descriptor.
        let desc =
            queue_desc.and_then(|desc| unsafe { desc.cast::<ze_command_queue_desc_t>().as_ref() });
        state.lists.insert(
            list,
            List {
                next,
                context,
                device,
                is_immediate: queue_desc.is_some(),
                is_synchronous: desc
                    .is_some_and(|desc| desc.mode == ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS),
                sites: Vec::new(),
                pairs: Vec::new(),
                early_stamp: None,
                has_open_id: false,
            },
        )
    });
    result
}

/// # Safety
/// `device` is valid.
unsafe fn id_if_npu(next: &'static Dispatch, device: Handle) -> Option<DeviceId> {
    let mut properties =
        ze_device_properties_t { stype: ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES, ..Default::default() };
    // SAFETY: the caller vouches for the handle, and the struct is the one that the call fills.
    ok(unsafe { next.zeDeviceGetProperties(device, (&raw mut properties).cast()) })?;
    (properties.type_ == ZE_DEVICE_TYPE_VPU).then(|| level_zero::device_id(next, device))?
}

#[inline]
pub fn resetting(list: Handle) {
    if_used(|state| (!state.lists.get(&list)?.is_immediate).then(|| state.empty_list(list))?);
}

#[inline]
pub fn destroying(list: Handle) {
    if_used(|state| state.remove_list(list));
}

#[inline]
pub fn destroying_context(context: Handle) {
    if_used(|state| {
        let lists = state.lists.iter().filter(|(_, list)| list.context == context);
        for list in Vec::from_iter(lists.map(|(&handle, _)| handle)) {
            state.remove_list(list);
        }
        let graphs = state.graphs.iter().filter(|(_, graph)| graph.context == context);
        for graph in Vec::from_iter(graphs.map(|(&handle, _)| handle)) {
            state.forget_profiles(graph);
            state.graphs.remove(&graph);
        }
        state.stamps.remove(&context).map(|supply| supply.release(context))
    });
}

impl State {
    fn remove_list(&mut self, list: Handle) -> Option<()> {
        self.empty_list(list)?;
        self.runs.forget_queue(list);
        self.lists.remove(&list).map(drop)
    }

    fn empty_list(&mut self, handle: Handle) -> Option<()> {
        self.lists.get(&handle)?;
        self.give_up_on_list(handle);
        let list = self.lists.get_mut(&handle)?;
        list.sites.drain(..).for_each(|site| self.runs.remove_site(site));
        (list.early_stamp, list.has_open_id) = (None, false);
        if let Some(supply) = self.stamps.get_mut(&list.context) {
            supply.free.append(&mut list.pairs);
        }
        Some(())
    }
}

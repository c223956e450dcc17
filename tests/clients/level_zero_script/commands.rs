//! The statements that append to a list, change it or run it: `VERB LIST [signal=E] [wait=E,F]`.

use std::ffi::CStr;
use std::ptr::{null, null_mut};

use ze_sys::*;

use crate::Statement;
use crate::objects::Objects;

fn groups(count: u32) -> ze_group_count_t {
    ze_group_count_t { groupCountX: count, groupCountY: 1, groupCountZ: 1 }
}

impl Objects {
    /// The list that `names` gives, with commas between them.
    fn all<T>(&self, names: Option<&str>) -> Vec<*mut T> {
        names.iter().flat_map(|names| names.split(',')).map(|name| self.get(name)).collect()
    }

    /// It takes `ns`, or a time that differs from its neighbours'.
    fn busy_kernel(&mut self, name: &CStr, statement: &Statement) -> ze_kernel_handle_t {
        let kernel = self.kernel(name);
        let nanos = statement.integer("ns").unwrap_or(u64::from(statement.number % 7) * 3000);
        ze!(KernelSetArgumentValue(kernel, 0, 8, (&raw const nanos).cast()));
        kernel
    }

    pub fn append(&mut self, statement: &Statement) -> Option<ze_result_t> {
        let (number, target) = (statement.number, *statement.words.get(1)?);
        let list: ze_command_list_handle_t = self.find(target)?;
        let operand = statement.words.get(2).copied();
        let signal = statement.option("signal").map_or(null_mut(), |name| self.get(name));
        let mut awaited = self.all(statement.option("wait"));
        let (count, waits) = match awaited.len() {
            0 => (0, null_mut()),
            count => (count as u32, awaited.as_mut_ptr()),
        };
        let ([flag, from, to], bytes) = (self.buffers, 64 * number as usize);
        Some(match statement.words[0] {
            "launch" => {
                let kernel = self.busy_kernel(c"spin", statement);
                let groups = if statement.has("no-groups") { null() } else { &groups(number) };
                try_ze!(CommandListAppendLaunchKernel(list, kernel, groups, signal, count, waits))
            }
            "cooperative" => {
                let kernel = self.busy_kernel(c"spin", statement);
                try_ze!(CommandListAppendLaunchCooperativeKernel(
                    list,
                    kernel,
                    &groups(number),
                    signal,
                    count,
                    waits
                ))
            }
            "with-arguments" => {
                let size = ze_group_size_t { groupSizeX: 2, groupSizeY: 1, groupSizeZ: 1 };
                let (kernel, mut nanos) = (self.kernel(c"spin"), 5000_u64);
                let arguments = &mut (&raw mut nanos).cast();
                try_ze!(CommandListAppendLaunchKernelWithArguments(
                    list,
                    kernel,
                    groups(number),
                    size,
                    arguments,
                    null(),
                    signal,
                    count,
                    waits
                ))
            }
            "indirect" => {
                let (kernel, groups_at) =
                    (self.busy_kernel(c"other", statement), flag.wrapping_add(64).cast());
                unsafe { *groups_at = groups(1) };
                try_ze!(CommandListAppendLaunchKernelIndirect(
                    list, kernel, groups_at, signal, count, waits
                ))
            }
            "hold" => {
                let kernel = self.kernel(c"hold");
                ze!(KernelSetArgumentValue(kernel, 0, 8, (&raw const flag).cast()));
                try_ze!(CommandListAppendLaunchKernel(
                    list,
                    kernel,
                    &groups(number),
                    signal,
                    count,
                    waits
                ))
            }
            "copy" => {
                try_ze!(CommandListAppendMemoryCopy(list, to, from, bytes, signal, count, waits))
            }
            "fill" => {
                let pattern = (&raw const number).cast();
                try_ze!(CommandListAppendMemoryFill(
                    list, from, pattern, 4, bytes, signal, count, waits
                ))
            }
            "copy-region" => {
                let region = ze_copy_region_t { width: 64, height: number, ..Default::default() };
                try_ze!(CommandListAppendMemoryCopyRegion(
                    list, to, &region, 64, 0, from, &region, 64, 0, signal, count, waits
                ))
            }
            "copy-image" => {
                let (to, from) = (self.get(operand?), self.get(statement.words[3]));
                try_ze!(CommandListAppendImageCopy(list, to, from, signal, count, waits))
            }
            "read-image" => {
                let region =
                    ze_image_region_t { width: number, height: 2, depth: 1, ..Default::default() };
                try_ze!(CommandListAppendImageCopyToMemory(
                    list,
                    to,
                    self.get(operand?),
                    &region,
                    signal,
                    count,
                    waits
                ))
            }
            "write-image" => {
                try_ze!(CommandListAppendImageCopyFromMemory(
                    list,
                    self.get(operand?),
                    from,
                    null(),
                    signal,
                    count,
                    waits
                ))
            }
            "timestamp" => try_ze!(CommandListAppendWriteGlobalTimestamp(
                list,
                to.cast(),
                signal,
                count,
                waits
            )),
            "prefetch" => try_ze!(CommandListAppendMemoryPrefetch(list, from, bytes)),
            "advise" => {
                try_ze!(CommandListAppendMemAdvise(list, self.device(statement), from, bytes, 0))
            }
            "barrier" => try_ze!(CommandListAppendBarrier(list, signal, count, waits)),
            "signal" => try_ze!(CommandListAppendSignalEvent(list, self.get(operand?))),
            "wait" => try_ze!(CommandListAppendWaitOnEvents(list, 1, &mut self.get(operand?))),
            "reset" => try_ze!(CommandListAppendEventReset(list, self.get(operand?))),
            "close" => try_ze!(CommandListClose(list)),
            "clear" => try_ze!(CommandListReset(list)),
            "execute" => {
                let mut lists = self.all(operand);
                let (length, lists) = (lists.len() as u32, lists.as_mut_ptr());
                match self.find(&format!("{target}.fence")) {
                    Some(fence) => {
                        let fence = if statement.has("fence") { fence } else { null_mut() };
                        try_ze!(CommandQueueExecuteCommandLists(list.cast(), length, lists, fence))
                    }
                    None => try_ze!(CommandListImmediateAppendCommandListsExp(
                        list, length, lists, signal, count, waits
                    )),
                }
            }
            "replay" => try_ze!(CommandListAppendGraphExt(
                list,
                self.get(operand?),
                null_mut(),
                signal,
                count,
                waits
            )),
            _ => return self.mutate(list, statement, signal),
        })
    }

    /// A list's command ids count from 1.
    fn mutate(
        &mut self,
        list: ze_command_list_handle_t,
        statement: &Statement,
        signal: ze_event_handle_t,
    ) -> Option<ze_result_t> {
        let mut id = statement.integer("id").unwrap_or(1);
        Some(match statement.words[0] {
            "take-id" => {
                let mut kernels = [self.kernel(c"spin"), self.kernel(c"other")];
                let desc = desc!(mutable_command_id_exp_desc, flags: 0x7f);
                try_ze!(CommandListGetNextCommandIdWithKernelsExp(
                    list,
                    &desc,
                    2,
                    kernels.as_mut_ptr(),
                    &mut id
                ))
            }
            "change-groups" => {
                let groups = groups(statement.number);
                let change =
                    desc!(mutable_group_count_exp_desc, commandId: id, pGroupCount: &groups);
                let desc = desc!(mutable_commands_exp_desc, pNext: (&raw const change).cast());
                try_ze!(CommandListUpdateMutableCommandsExp(list, &desc))
            }
            "change-kernel" => {
                let mut kernel = self.busy_kernel(c"other", statement);
                try_ze!(CommandListUpdateMutableCommandKernelsExp(list, 1, &mut id, &mut kernel))
            }
            "change-event" => {
                try_ze!(CommandListUpdateMutableCommandSignalEventExp(list, id, signal))
            }
            _ => return None,
        })
    }
}

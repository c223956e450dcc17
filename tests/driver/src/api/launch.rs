//! The ways to append a kernel launch.

use std::ffi::c_void;

use ze_sys::*;

use super::append::append;
use crate::command::Operation;
use crate::event::Event;
use crate::ffi::*;
use crate::kernel::Kernel;
use crate::launch::{Groups, Launch, MultipleLaunch};
use crate::list::List;
use crate::memory::Pointer;
use crate::program::Parameter;

pub fn direct(count: &ze_group_count_t) -> Groups {
    Groups::Direct([count.groupCountX, count.groupCountY, count.groupCountZ])
}

#[inline]
fn launch(kernel: Handle<Kernel>, groups: &In<ze_group_count_t>) -> Status<Operation> {
    Ok(Operation::Launch(Launch::new(kernel.get()?, direct(groups.get()?))))
}

fn indirect_launch(kernel: Handle<Kernel>, groups: Address, index: usize) -> Status<Launch> {
    let kernel = kernel.get()?;
    let place = (Pointer::for_transfer(groups.get()?), index);
    Ok(Launch::new(kernel, Groups::Indirect(Box::new(place))))
}

entry_points!(
    fn zeCommandListAppendLaunchKernel(
        list: Handle<List>,
        kernel: Handle<Kernel>,
        groups: In<ze_group_count_t>,
        signal: Handle<Event>,
        wait_count: u32,
        waits: In<Handle<Event>>,
    ) -> Status {
        append(list.get()?, launch(kernel, &groups)?, signal, wait_count, waits)
    }

    fn zeCommandListAppendLaunchCooperativeKernel(
        list: Handle<List>,
        kernel: Handle<Kernel>,
        groups: In<ze_group_count_t>,
        signal: Handle<Event>,
        wait_count: u32,
        waits: In<Handle<Event>>,
    ) -> Status {
        append(list.get()?, launch(kernel, &groups)?, signal, wait_count, waits)
    }

    fn zeCommandListAppendLaunchKernelWithParameters(
        list: Handle<List>,
        kernel: Handle<Kernel>,
        groups: In<ze_group_count_t>,
        _extensions: In<c_void>,
        signal: Handle<Event>,
        wait_count: u32,
        waits: In<Handle<Event>>,
    ) -> Status {
        append(list.get()?, launch(kernel, &groups)?, signal, wait_count, waits)
    }

    fn zeCommandListAppendLaunchKernelWithArguments(
        list: Handle<List>,
        kernel: Handle<Kernel>,
        groups: ze_group_count_t,
        group_size: ze_group_size_t,
        arguments: In<In<c_void>>,
        _extensions: In<c_void>,
        signal: Handle<Event>,
        wait_count: u32,
        waits: In<Handle<Event>>,
    ) -> Status {
        let (list, kernel) = (list.get()?, kernel.get()?);
        // As in Intel's driver, the kernel keeps these settings afterwards.
        kernel.set_group_size([
            group_size.groupSizeX,
            group_size.groupSizeY,
            group_size.groupSizeZ,
        ])?;
        let parameters = kernel.parameters();
        for (index, (parameter, value)) in
            (0..).zip(parameters.iter().zip(arguments.slice(parameters.len())?))
        {
            let size =
                if *parameter == Parameter::Float { size_of::<f32>() } else { size_of::<u64>() };
            kernel.set_argument(index, size, value)?;
        }
        append(
            list,
            Operation::Launch(Launch::new(kernel, direct(&groups))),
            signal,
            wait_count,
            waits,
        )
    }

    fn zeCommandListAppendLaunchKernelIndirect(
        list: Handle<List>,
        kernel: Handle<Kernel>,
        groups: Address,
        signal: Handle<Event>,
        wait_count: u32,
        waits: In<Handle<Event>>,
    ) -> Status {
        append(
            list.get()?,
            Operation::Launch(indirect_launch(kernel, groups, 0)?),
            signal,
            wait_count,
            waits,
        )
    }

    fn zeCommandListAppendLaunchMultipleKernelsIndirect(
        list: Handle<List>,
        kernel_count: u32,
        kernels: In<Handle<Kernel>>,
        count: Address,
        groups: Address,
        signal: Handle<Event>,
        wait_count: u32,
        waits: In<Handle<Event>>,
    ) -> Status {
        let list = list.get()?;
        let kernels = kernels.slice(kernel_count as usize)?.iter().enumerate();
        let launches = kernels.map(|(index, &kernel)| indirect_launch(kernel, groups, index));
        let multiple = MultipleLaunch {
            launches: launches.collect::<Status<_>>()?,
            count: Pointer::for_transfer(count.get()?),
        };
        append(list, Operation::MultipleLaunch(Box::new(multiple)), signal, wait_count, waits)
    }
);

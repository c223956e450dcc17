//! What a command is called, and how much it has to do.

use xputrace_format::{LabelId, Work};

use super::images::volume;
use super::{State, with_state, with_state_quickly};
use crate::Handle;
use crate::timing::Extent;

#[derive(Clone, Copy)]
pub(super) struct Kernel {
    pub label: LabelId,
    /// Zero until the program sets it.
    pub group_size: [u32; 3],
}

pub fn created(kernel: Handle, label: Option<LabelId>) {
    with_state(|state, _| {
        state.kernels.insert(kernel, Kernel { label: label?, group_size: [0; 3] }).map(drop)
    });
}

pub fn resized(kernel: Handle, group_size: [u32; 3]) {
    with_state_quickly(|state, _| {
        state.kernels.get_mut(&kernel).map(|kernel| kernel.group_size = group_size)
    });
}

pub fn destroying(kernel: Handle) {
    with_state(|state, _| state.kernels.remove(&kernel));
}

/// A launch as Level Zero gives it, or the size of a transfer.
#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    pub groups: [u32; 3],
    pub group_size: [u32; 3],
    bytes: u64,
}

impl Size {
    pub fn to_work(self) -> Work {
        let group_size = self.group_size.map(u64::from);
        let global_size =
            std::array::from_fn(|axis| u64::from(self.groups[axis]) * group_size[axis]);
        Work { global_size, group_size, bytes: self.bytes }
    }
}

impl State {
    /// The label of the command's kernel, if it has one, and its size.
    ///
    /// # Safety
    /// The command is for a valid list, so the driver is about to follow the same pointers.
    #[inline]
    pub(super) unsafe fn measure(&mut self, extent: Extent) -> (Option<LabelId>, Size) {
        let transfer = |bytes| (None, Size { bytes, ..Size::default() });
        match extent {
            Extent::Groups { kernel, counts, size } => {
                let Some(kernel) = self.kernels.get_mut(&kernel) else {
                    return transfer(0);
                };
                // SAFETY: the caller vouches for both.
                let (groups, size) = unsafe { (counts.as_ref(), size.as_ref()) };
                let (groups, group_size) =
                    (groups.copied().unwrap_or_default(), *size.unwrap_or(&kernel.group_size));
                // Intel's GPU driver keeps a size that came with a launch.
                kernel.group_size = group_size;
                (Some(kernel.label), Size { groups, group_size, bytes: 0 })
            }
            Extent::Kernel(kernel) => {
                let Some(kernel) = self.kernels.get(&kernel) else {
                    return transfer(0);
                };
                (Some(kernel.label), Size { group_size: kernel.group_size, ..Size::default() })
            }
            Extent::Bytes(bytes) => transfer(bytes),
            Extent::CopyRegion(region) => {
                // SAFETY: the caller vouches for it.
                let region = unsafe { region.as_ref() };
                transfer(region.map_or(0, |it| volume([it.width, it.height, it.depth])))
            }
            Extent::ImageRegion { image, region } => {
                // SAFETY: the caller vouches for it.
                let region = unsafe { region.as_ref() };
                transfer(self.images.get(&image).map_or(0, |image| image.bytes(region)))
            }
            _ => transfer(0),
        }
    }
}

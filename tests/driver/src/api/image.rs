//! Images, which are tightly packed device memory, and copies of them.

use std::sync::Arc;

use ze_sys::*;

use super::append::{append, transfer};
use crate::command::Operation;
use crate::context::Context;
use crate::device::Device;
use crate::event::Event;
use crate::ffi::*;
use crate::list::List;
use crate::memory::{Allocation, Owner};
use crate::transfer::{Extent, Window};

pub const MAX_LENGTH: u32 = 16384;

/// Row and slice pitch that mean "tightly packed".
const PACKED: [u32; 2] = [0, 0];

pub struct Image {
    memory: Arc<Allocation>,
    pixel_bytes: usize,
    /// In pixels.
    size: [u32; 3],
}

impl Kind for Image {
    type Opaque = _ze_image_handle_t;
    const NAME: &str = "image";
}

impl Image {
    /// A region, or else the whole image.
    fn part(&self, region: &In<ze_image_region_t>) -> Status<(Window, Extent)> {
        let (origin, size) = region.optional().map_or(([0; 3], self.size), |region| {
            let size = [region.width, region.height.max(1), region.depth.max(1)];
            ([region.originX, region.originY, region.originZ], size)
        });
        let fits = (0..3).all(|axis| origin[axis].saturating_add(size[axis]) <= self.size[axis]);
        require(fits, ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
        let in_bytes =
            |[x, y, z]: [u32; 3]| [x as usize * self.pixel_bytes, y as usize, z as usize];
        let whole = pitched(self.memory.address, in_bytes(self.size), PACKED);
        Ok((Window { origin: in_bytes(origin), ..whole }, in_bytes(size)))
    }
}

fn pitched(address: usize, [width, rows, _]: Extent, [row_pitch, slice_pitch]: [u32; 2]) -> Window {
    let row_pitch = if row_pitch == 0 { width } else { row_pitch as usize };
    let slice_pitch = if slice_pitch == 0 { row_pitch * rows } else { slice_pitch as usize };
    Window { row_pitch, slice_pitch, ..Window::linear(address) }
}

fn pixel_bytes(layout: ze_image_format_layout_t) -> Status<usize> {
    match layout {
        ZE_IMAGE_FORMAT_LAYOUT_8 => Ok(1),
        ZE_IMAGE_FORMAT_LAYOUT_16 | ZE_IMAGE_FORMAT_LAYOUT_8_8 => Ok(2),
        ZE_IMAGE_FORMAT_LAYOUT_32
        | ZE_IMAGE_FORMAT_LAYOUT_16_16
        | ZE_IMAGE_FORMAT_LAYOUT_8_8_8_8 => Ok(4),
        ZE_IMAGE_FORMAT_LAYOUT_32_32 | ZE_IMAGE_FORMAT_LAYOUT_16_16_16_16 => Ok(8),
        ZE_IMAGE_FORMAT_LAYOUT_32_32_32_32 => Ok(16),
        _ => Err(ZE_RESULT_ERROR_UNSUPPORTED_IMAGE_FORMAT),
    }
}

fn size_in_pixels(desc: &ze_image_desc_t) -> Status<[u32; 3]> {
    let width = desc.width.try_into().unwrap_or(u32::MAX);
    let size = match desc.type_ {
        ZE_IMAGE_TYPE_1D | ZE_IMAGE_TYPE_BUFFER => [width, 1, 1],
        ZE_IMAGE_TYPE_1DARRAY => [width, desc.arraylevels, 1],
        ZE_IMAGE_TYPE_2D => [width, desc.height, 1],
        ZE_IMAGE_TYPE_2DARRAY => [width, desc.height, desc.arraylevels],
        ZE_IMAGE_TYPE_3D => [width, desc.height, desc.depth],
        _ => return Err(ZE_RESULT_ERROR_INVALID_ENUMERATION),
    };
    let fits = size.iter().all(|length| (1..=MAX_LENGTH).contains(length));
    require(fits, ZE_RESULT_ERROR_UNSUPPORTED_SIZE).map(|()| size)
}

fn to_memory(
    destination: Address,
    pitches: [u32; 2],
    image: Handle<Image>,
    region: &In<ze_image_region_t>,
) -> Status<Operation> {
    let (window, extent) = image.get()?.part(region)?;
    let memory = pitched(destination.get()?, extent, pitches);
    transfer("image_to_memory", (memory, extent), (window, extent))
}

fn from_memory(
    image: Handle<Image>,
    region: &In<ze_image_region_t>,
    source: Address,
    pitches: [u32; 2],
) -> Status<Operation> {
    let (window, extent) = image.get()?.part(region)?;
    let memory = pitched(source.get()?, extent, pitches);
    transfer("image_from_memory", (window, extent), (memory, extent))
}

entry_points!(
    fn zeImageCreate(
        context: Handle<Context>,
        device: Handle<Device>,
        desc: In<ze_image_desc_t>,
        image: Out<Handle<Image>>,
    ) -> Status {
        let (context, device, desc) = (context.get()?, device.get()?, desc.get()?);
        let (pixel_bytes, size) = (pixel_bytes(desc.format.layout)?, size_in_pixels(desc)?);
        let bytes = size.iter().fold(pixel_bytes, |bytes, &length| bytes * length as usize);
        let owner = Owner {
            memory_type: ZE_MEMORY_TYPE_DEVICE,
            context: context.share(),
            device: Some(device.share()),
        };
        image.set_with(|| {
            let memory = Allocation::new(owner, bytes, 0)?;
            Ok(Handle::create(context, Image { memory, pixel_bytes, size }))
        })
    }

    fn zeImageDestroy(image: Handle<Image>) -> Status {
        image.destroy()?.memory.free()
    }

    fn zeCommandListAppendImageCopy(
        list: Handle<List>,
        destination: Handle<Image>,
        source: Handle<Image>,
        signal: Handle<Event>,
        wait_count: u32,
        waits: In<Handle<Event>>,
    ) -> Status {
        let (destination, source) =
            (destination.get()?.part(&In::NULL)?, source.get()?.part(&In::NULL)?);
        append(list.get()?, transfer("image_copy", destination, source)?, signal, wait_count, waits)
    }

    fn zeCommandListAppendImageCopyRegion(
        list: Handle<List>,
        destination: Handle<Image>,
        source: Handle<Image>,
        destination_region: In<ze_image_region_t>,
        source_region: In<ze_image_region_t>,
        signal: Handle<Event>,
        wait_count: u32,
        waits: In<Handle<Event>>,
    ) -> Status {
        let destination = destination.get()?.part(&destination_region)?;
        let source = source.get()?.part(&source_region)?;
        append(
            list.get()?,
            transfer("image_copy_region", destination, source)?,
            signal,
            wait_count,
            waits,
        )
    }

    fn zeCommandListAppendImageCopyToMemory(
        list: Handle<List>,
        destination: Address,
        image: Handle<Image>,
        region: In<ze_image_region_t>,
        signal: Handle<Event>,
        wait_count: u32,
        waits: In<Handle<Event>>,
    ) -> Status {
        append(
            list.get()?,
            to_memory(destination, PACKED, image, &region)?,
            signal,
            wait_count,
            waits,
        )
    }

    fn zeCommandListAppendImageCopyToMemoryExt(
        list: Handle<List>,
        destination: Address,
        image: Handle<Image>,
        region: In<ze_image_region_t>,
        row_pitch: u32,
        slice_pitch: u32,
        signal: Handle<Event>,
        wait_count: u32,
        waits: In<Handle<Event>>,
    ) -> Status {
        let operation = to_memory(destination, [row_pitch, slice_pitch], image, &region)?;
        append(list.get()?, operation, signal, wait_count, waits)
    }

    fn zeCommandListAppendImageCopyFromMemory(
        list: Handle<List>,
        image: Handle<Image>,
        source: Address,
        region: In<ze_image_region_t>,
        signal: Handle<Event>,
        wait_count: u32,
        waits: In<Handle<Event>>,
    ) -> Status {
        append(list.get()?, from_memory(image, &region, source, PACKED)?, signal, wait_count, waits)
    }

    fn zeCommandListAppendImageCopyFromMemoryExt(
        list: Handle<List>,
        image: Handle<Image>,
        source: Address,
        region: In<ze_image_region_t>,
        row_pitch: u32,
        slice_pitch: u32,
        signal: Handle<Event>,
        wait_count: u32,
        waits: In<Handle<Event>>,
    ) -> Status {
        let operation = from_memory(image, &region, source, [row_pitch, slice_pitch])?;
        append(list.get()?, operation, signal, wait_count, waits)
    }
);

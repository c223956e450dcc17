//! The sizes of images, from which a copy's size follows.

use std::ffi::c_void;

use ze_sys::*;

use super::with_state;
use crate::Handle;

#[derive(Clone, Copy)]
pub(super) struct Image {
    /// Zero for a media format, whose planes differ.
    pixel_bytes: u64,
    pixels: u64,
}

impl Image {
    /// Of a region, or else of the whole image.
    pub fn bytes(self, region: Option<&ze_image_region_t>) -> u64 {
        let pixels = region.map(|region| volume([region.width, region.height, region.depth]));
        pixels.unwrap_or(self.pixels).saturating_mul(self.pixel_bytes)
    }
}

/// A side that is not used may be given as zero.
pub(super) fn volume([width, height, depth]: [u32; 3]) -> u64 {
    (u64::from(width) * u64::from(height.max(1))).saturating_mul(depth.max(1).into())
}

pub unsafe fn created(desc: *const c_void, image: Handle) {
    with_state(|state, _| {
        // SAFETY: the call succeeded.
        let desc = unsafe { desc.cast::<ze_image_desc_t>().as_ref() }?;
        let rows = volume(match desc.type_ {
            ZE_IMAGE_TYPE_1DARRAY => [1, 1, desc.arraylevels],
            ZE_IMAGE_TYPE_2D => [1, desc.height, 1],
            ZE_IMAGE_TYPE_2DARRAY => [1, desc.height, desc.arraylevels],
            ZE_IMAGE_TYPE_3D => [1, desc.height, desc.depth],
            _ => [1; 3],
        });
        let (pixel_bytes, pixels) =
            (pixel_bytes(desc.format.layout), rows.saturating_mul(desc.width));
        state.images.insert(image, Image { pixel_bytes, pixels })
    });
}

pub fn destroying(image: Handle) {
    with_state(|state, _| state.images.remove(&image));
}

fn pixel_bytes(layout: ze_image_format_layout_t) -> u64 {
    match layout {
        ZE_IMAGE_FORMAT_LAYOUT_8 => 1,
        ZE_IMAGE_FORMAT_LAYOUT_16
        | ZE_IMAGE_FORMAT_LAYOUT_8_8
        | ZE_IMAGE_FORMAT_LAYOUT_5_6_5
        | ZE_IMAGE_FORMAT_LAYOUT_5_5_5_1
        | ZE_IMAGE_FORMAT_LAYOUT_4_4_4_4 => 2,
        ZE_IMAGE_FORMAT_LAYOUT_8_8_8 => 3,
        ZE_IMAGE_FORMAT_LAYOUT_32
        | ZE_IMAGE_FORMAT_LAYOUT_16_16
        | ZE_IMAGE_FORMAT_LAYOUT_8_8_8_8
        | ZE_IMAGE_FORMAT_LAYOUT_10_10_10_2
        | ZE_IMAGE_FORMAT_LAYOUT_11_11_10 => 4,
        ZE_IMAGE_FORMAT_LAYOUT_16_16_16 => 6,
        ZE_IMAGE_FORMAT_LAYOUT_32_32 | ZE_IMAGE_FORMAT_LAYOUT_16_16_16_16 => 8,
        ZE_IMAGE_FORMAT_LAYOUT_32_32_32 => 12,
        ZE_IMAGE_FORMAT_LAYOUT_32_32_32_32 => 16,
        _ => 0,
    }
}

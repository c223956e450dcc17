//! The sizes of images, from which a copy's size follows.

use std::ffi::c_void;

use ze_sys::*;

use super::with_state;
use crate::Handle;

#[derive(Clone, Copy)]
pub(super) struct Image {
    /// Zero for a media format, whose planes differ.
    pixel_bytes: u64,
    pixels: [u64; 3],
}

impl Image {
    /// Of a region, or else of the whole image.
    pub fn bytes(self, region: Option<&ze_image_region_t>) -> u64 {
        let region = region.map(|region| [region.width, region.height, region.depth]);
        self.sides(region).into_iter().fold(1, u64::saturating_mul)
    }

    /// Bytes, rows and slices.
    fn sides(self, region: Option<[u32; 3]>) -> [u64; 3] {
        let [width, height, depth] = region.map_or(self.pixels, |sides| sides.map(u64::from));
        [width.saturating_mul(self.pixel_bytes), height.max(1), depth.max(1)]
    }
}

pub fn sides(image: Handle, region: Option<[u32; 3]>) -> Option<[u64; 3]> {
    with_state(|state, _| Some(state.images.get(&image)?.sides(region)))
}

/// A side that is not used may be given as zero.
pub(super) fn volume([width, height, depth]: [u32; 3]) -> u64 {
    (u64::from(width) * u64::from(height.max(1))).saturating_mul(depth.max(1).into())
}

pub unsafe fn created(desc: *const c_void, image: Handle) {
    with_state(|state, _| {
        // SAFETY: the call succeeded.
        let desc = unsafe { desc.cast::<ze_image_desc_t>().as_ref() }?;
        let [rows, slices] = match desc.type_ {
            ZE_IMAGE_TYPE_1DARRAY => [desc.arraylevels, 1],
            ZE_IMAGE_TYPE_2D => [desc.height, 1],
            ZE_IMAGE_TYPE_2DARRAY => [desc.height, desc.arraylevels],
            ZE_IMAGE_TYPE_3D => [desc.height, desc.depth],
            _ => [1; 2],
        };
        let (pixel_bytes, pixels) =
            (pixel_bytes(desc.format.layout), [desc.width, rows.into(), slices.into()]);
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

//! The framing of a trace file. All numbers are little-endian.
//!
//! ```text
//! file:     magic (8 bytes), version (u32), chunks
//! chunk:    "XCHK", section count, ring, thread (each a u32), serial, first tick,
//!           last tick (each a u64), a descriptor for each section, CRC-32 of all this, sections
//! descriptor: kind, stored size, size when decompressed, CRC-32 of the stored bytes (each a u32)
//! ```
//!
//! Each section is one or more zstd frames.

use std::io;

use zstd::bulk::Compressor;
use zstd::zstd_safe::{CParameter, ParamSwitch};

use crate::{HostTicks, Malformed, ThreadId};

pub const FILE_EXTENSION: &str = "xtrace";
pub const FORMAT_VERSION: u32 = 1;
pub(crate) const FILE_MAGIC: [u8; 8] = *b"\x89XTRACE\n";
pub(crate) const FILE_HEADER_BYTES: usize = 12;

pub(crate) const CHUNK_MAGIC: [u8; 4] = *b"XCHK";
const FIXED_BYTES: usize = 40;
const DESCRIPTOR_BYTES: usize = 16;
const MAX_SECTIONS: usize = 8;
pub(crate) const MAX_HEADER_BYTES: usize = FIXED_BYTES + MAX_SECTIONS * DESCRIPTOR_BYTES + 4;
/// Before and after compression.
pub(crate) const MAX_SECTION_BYTES: u32 = 32 << 20;

pub(crate) const NOTES: u32 = 1;
pub(crate) const EVENTS: u32 = 2;
pub(crate) const DEVICE_RECORDS: u32 = 3;
pub(crate) const OUTLINE: u32 = 4;

pub fn file_header() -> [u8; FILE_HEADER_BYTES] {
    let mut bytes = [0; FILE_HEADER_BYTES];
    bytes[..8].copy_from_slice(&FILE_MAGIC);
    bytes[8..].copy_from_slice(&FORMAT_VERSION.to_le_bytes());
    bytes
}

/// Where a chunk's records came from. The default suits notes that came through no ring.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    pub ring: u32,
    pub thread: ThreadId,
    /// Counts the ring's chunks from one.
    pub serial: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Section {
    pub kind: u32,
    pub stored_bytes: u32,
    pub bytes: u32,
    pub checksum: u32,
}

#[derive(Clone, Debug)]
pub(crate) struct ChunkHeader {
    pub origin: Origin,
    pub first: HostTicks,
    pub last: HostTicks,
    pub sections: Vec<Section>,
}

impl ChunkHeader {
    pub fn size(&self) -> usize {
        FIXED_BYTES + self.sections.len() * DESCRIPTOR_BYTES + 4
    }

    /// With its sections.
    pub fn chunk_size(&self) -> u64 {
        let stored = self.sections.iter().map(|section| u64::from(section.stored_bytes));
        self.size() as u64 + stored.sum::<u64>()
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        let start = out.len();
        let Origin { ring, thread, serial } = self.origin;
        out.extend(CHUNK_MAGIC);
        out.extend(
            [self.sections.len() as u32, ring, thread.0].map(u32::to_le_bytes).as_flattened(),
        );
        out.extend([serial, self.first.0, self.last.0].map(u64::to_le_bytes).as_flattened());
        for section in &self.sections {
            let fields = [section.kind, section.stored_bytes, section.bytes, section.checksum];
            out.extend(fields.map(u32::to_le_bytes).as_flattened());
        }
        out.extend(crc32fast::hash(&out[start..]).to_le_bytes());
    }

    /// `None` unless `bytes` start with a whole and intact header.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let u32_at = |at: usize| Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
        let u64_at = |at: usize| Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
        let count = u32_at(4)? as usize;
        if !bytes.starts_with(&CHUNK_MAGIC) || count > MAX_SECTIONS {
            return None;
        }
        let end = FIXED_BYTES + count * DESCRIPTOR_BYTES;
        if u32_at(end)? != crc32fast::hash(&bytes[..end]) {
            return None;
        }
        let section = |at| {
            Some(Section {
                kind: u32_at(at)?,
                stored_bytes: u32_at(at + 4).filter(|&size| size <= MAX_SECTION_BYTES)?,
                bytes: u32_at(at + 8).filter(|&size| size <= MAX_SECTION_BYTES)?,
                checksum: u32_at(at + 12)?,
            })
        };
        Some(Self {
            origin: Origin { ring: u32_at(8)?, thread: ThreadId(u32_at(12)?), serial: u64_at(16)? },
            first: HostTicks(u64_at(24)?),
            last: HostTicks(u64_at(32)?),
            sections: (FIXED_BYTES..end)
                .step_by(DESCRIPTOR_BYTES)
                .map(section)
                .collect::<Option<_>>()?,
        })
    }
}

/// Compresses sections.
pub(crate) struct Packer {
    general: Compressor<'static>,
    for_noise: Compressor<'static>,
}

impl Packer {
    pub fn new() -> io::Result<Self> {
        let mut for_noise = Compressor::new(1)?;
        // So long a step between attempts to match leaves Huffman coding alone, at thrice the speed.
        for_noise.set_parameter(CParameter::TargetLength(1 << 16))?;
        for_noise.set_parameter(CParameter::HashLog(6))?;
        for_noise.set_parameter(CParameter::LiteralCompressionMode(ParamSwitch::Enable))?;
        Ok(Self { general: Compressor::new(1)?, for_noise })
    }

    /// Appends the compressed `bytes`, of which the last `noise_size` have no repeats, to `out`.
    pub fn pack(
        &mut self,
        kind: u32,
        bytes: &[u8],
        noise_size: usize,
        out: &mut Vec<u8>,
    ) -> io::Result<Section> {
        let start = out.len();
        let (general, noise) =
            bytes.split_at(bytes.len() - if noise_size < 1024 { 0 } else { noise_size });
        for (compressor, part) in [(&mut self.general, general), (&mut self.for_noise, noise)] {
            if !part.is_empty() {
                out.reserve(zstd::zstd_safe::compress_bound(part.len()));
                let (end, mut cursor) = (out.len(), io::Cursor::new(&mut *out));
                cursor.set_position(end as u64);
                compressor.compress_to_buffer(part, &mut cursor)?;
            }
        }
        let (stored_bytes, checksum) = ((out.len() - start) as u32, crc32fast::hash(&out[start..]));
        Ok(Section { kind, stored_bytes, bytes: bytes.len() as u32, checksum })
    }
}

impl Section {
    pub fn unpack(
        &self,
        stored: &[u8],
        decompressor: &mut zstd::bulk::Decompressor,
    ) -> io::Result<Vec<u8>> {
        if crc32fast::hash(stored) != self.checksum {
            return Err(Malformed("a chunk's checksum is wrong").into());
        }
        decompressor.decompress(stored, self.bytes as usize)
    }
}

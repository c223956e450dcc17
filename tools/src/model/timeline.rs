//! A trace as named tracks, slices on them, and flows between slices. A file format only has to
//! spell each [`Item`].

mod device;
mod facts;
mod host;
mod ids;
mod lanes;

use std::io;

use rayon::prelude::*;
use xputrace_format::{Detail, Value};

use super::{BatchReader, Process, Time, Trace};
use host::{Coverage, Threads};
use ids::Ids;

/// Both numbers are unique in a timeline. They are the system's own wherever that is possible.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Track {
    pub pid: u32,
    pub tid: u32,
}

/// A track is named before it is used, and a flow comes after both of its slices.
pub enum Item<'a> {
    Process {
        pid: u32,
        name: &'a str,
    },
    Track {
        track: Track,
        name: &'a str,
    },
    Slice(Slice<'a>),
    /// From the slice that starts at one place to the slice that starts at the other.
    Flow {
        id: u64,
        name: &'static str,
        from: (Track, Time),
        to: (Track, Time),
    },
}

/// Two on one track either nest or do not overlap.
pub struct Slice<'a> {
    pub track: Track,
    pub category: &'static str,
    pub name: &'a str,
    pub start: Time,
    pub extent: Extent,
    pub details: &'a [(&'a str, Value<'a>)],
}

#[derive(Clone, Copy)]
pub enum Extent {
    Nanos(u64),
    /// It had not ended when the trace did.
    Open,
    /// A mark, with no length.
    Instant,
}

pub trait Encoding: Sync {
    fn encode(&self, item: Item, out: &mut Vec<u8>);
}

/// Hands the encoded timeline to `emit`, piece by piece. Processes whose times are unknown are
/// left out.
pub fn encode(
    trace: &Trace,
    encoding: &impl Encoding,
    mut emit: impl FnMut(&[u8]) -> io::Result<()> + Send,
) -> io::Result<()> {
    let (mut ids, shows_hosts) = (Ids::default(), trace.has_several_hosts());
    for process in trace.processes().iter().filter(|process| process.has_times()) {
        let mut names = Vec::new();
        let threads =
            Threads::new(process, shows_hosts, &mut ids, |item| encoding.encode(item, &mut names));
        emit(&names)?;
        let coverage = encode_calls(process, &threads, encoding, &mut emit)?;

        let mut queues = device::Queues::new(process, &threads, &coverage, &mut ids);
        let mut piece = Vec::new();
        process.for_each_command_with_parts(|command, parts| {
            queues.add(&command, parts, &mut |item| encoding.encode(item, &mut piece));
            if piece.len() >= PIECE_BYTES {
                emit(&piece)?;
                piece.clear();
            }
            io::Result::Ok(())
        })?;
        emit(&piece)?;
    }
    Ok(())
}

const PIECE_BYTES: usize = 256 << 10;
/// Bounds the memory for encoded parts, however many cores there are.
const MAX_PARTS_AT_ONCE: usize = 16;

/// Encodes a few parts at a time, while the ones before are written.
fn encode_calls(
    process: &Process,
    threads: &Threads,
    encoding: &impl Encoding,
    emit: &mut (impl FnMut(&[u8]) -> io::Result<()> + Send),
) -> io::Result<Coverage> {
    let parts: Vec<_> = process.parts().collect();
    let at_once = MAX_PARTS_AT_ONCE.min(2 * rayon::current_num_threads());
    let (mut filling, mut full) = (vec![Vec::new(); at_once], vec![Vec::new(); at_once]);
    let mut coverage = Coverage::default();
    let mut drain = |pieces: &mut [Vec<u8>]| {
        pieces.iter_mut().try_for_each(|piece| emit(piece).map(|()| piece.clear()))
    };
    for group in parts.chunks(at_once) {
        let encode_part = |(&part, piece)| {
            let batch = BatchReader::default().read(part, Detail::Arguments);
            let piece: &mut Vec<u8> = piece;
            threads.add(&batch, |item| encoding.encode(item, piece))
        };
        let (covered, drained): (Vec<_>, _) = rayon::join(
            || group.par_iter().zip(&mut filling).map(encode_part).collect(),
            || drain(&mut full),
        );
        drained?;
        covered.into_iter().for_each(|covered| coverage.extend(covered));
        std::mem::swap(&mut filling, &mut full);
    }
    drain(&mut full)?;
    Ok(coverage)
}

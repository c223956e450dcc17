//! What the driver says of a graph, and the name that comes of it.

use std::ffi::c_char;

use rustc_hash::FxHashMap;
use xputrace_format::npu::{Argument, Graph, Origin};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64_with_seed};
use ze_sys::npu::*;

use crate::arrays::text;
use crate::capture::read_pieces;
use crate::os::memory::read_checked;
use crate::ze::ok;
use crate::{Dispatch, Handle};

/// With these limits a graph's note fits in one record, however much of it has to be escaped.
const MAX_TEXT_BYTES: usize = 8 << 10;
const MAX_NAME_BYTES: usize = 96;
pub(super) const MAX_ARGUMENTS: usize = 400;

const WHOLLY_HASHED_BYTES: usize = 256 << 10;
const EDGE_BYTES: usize = 32 << 10;
const SAMPLES: usize = 32;
const SAMPLE_BYTES: usize = 512;

pub(super) fn head(stype: u32) -> Head {
    Head { stype, ..Head::default() }
}

/// The start of a string at an address that may be anything.
pub(super) fn text_at(address: usize) -> String {
    let mut bytes = Vec::new();
    let take = |piece: &[u8]| bytes.extend(piece.iter().map(|&byte| byte as c_char));
    read_pieces(address as u64, MAX_TEXT_BYTES as u64, true, take);
    text(&bytes)
}

/// The hash of a graph's input, and whether it covers only samples, as it must for gigabytes.
pub(super) fn hash(address: usize, size: usize) -> Option<(u64, bool)> {
    let is_sampled = size > WHOLLY_HASHED_BYTES;
    let mut pieces = vec![(0, size)];
    if is_sampled {
        pieces = vec![(0, EDGE_BYTES), (size - EDGE_BYTES, EDGE_BYTES)];
        pieces.extend((1..SAMPLES).map(|index| (size / SAMPLES * index, SAMPLE_BYTES)));
    }
    let mut hasher = Xxh3Default::new();
    for (offset, length) in pieces {
        let mut piece = vec![0; length];
        read_checked(address.checked_add(offset)?, &mut piece).then(|| hasher.update(&piece))?;
    }
    if is_sampled {
        hasher.update(&size.to_le_bytes());
    }
    Some((hasher.digest(), is_sampled))
}

/// What tells graphs with the same arguments apart. Other options make another graph of one model.
pub(super) fn identity(input_hash: u64, graph: &Graph) -> u64 {
    if graph.origin == Origin::Blob {
        return input_hash;
    }
    let profiling = u64::from(graph.flags & CREATE_WITH_PROFILING);
    xxh3_64_with_seed(graph.build_flags.as_bytes(), input_hash ^ profiling)
}

/// `get` is one of the calls that take a size and a buffer.
pub(super) fn whole_log(get: impl Fn(*mut u32, *mut c_char) -> u32) -> Option<Vec<c_char>> {
    let mut size = 0;
    ok(get(&mut size, std::ptr::null_mut()))?;
    let mut log = vec![0; size as usize];
    (size > 0).then(|| ok(get(&mut size, log.as_mut_ptr())))??;
    Some(log)
}

pub(super) fn log(get: impl Fn(*mut u32, *mut c_char) -> u32) -> Option<String> {
    let log = whole_log(get)?;
    // The error that ended a build comes last.
    Some(text(&log[log.len().saturating_sub(MAX_TEXT_BYTES)..]))
}

/// # Safety
/// `device` is valid.
pub(super) unsafe fn compiler_version(next: &Dispatch, device: Handle) -> Option<String> {
    let mut properties =
        DeviceProperties { head: head(stype::DEVICE_PROPERTIES), ..Default::default() };
    // SAFETY: the caller vouches for the handle, and the struct is the one that the call fills.
    ok(unsafe { next.zeDeviceGetGraphProperties(device, (&raw mut properties).cast()) })?;
    let [major, minor] = properties.compiler_version;
    (major > 0 || minor > 0).then(|| format!("{major}.{minor}"))
}

/// # Safety
/// `graph` is valid, and was made from a model by this thread's last creation.
pub(super) unsafe fn origin(next: &Dispatch, graph: Handle) -> Origin {
    let mut properties =
        GraphProperties { head: head(stype::GRAPH_PROPERTIES_3), ..Default::default() };
    // SAFETY: the caller vouches for the handle, and each pointer leads to what its call fills.
    let is_cached = unsafe {
        match ok(next.zeGraphGetProperties3(graph, (&raw mut properties).cast())) {
            Some(()) => Some(properties.flags & GRAPH_FROM_CACHE != 0),
            None => log(|size, text| next.zeGraphBuildLogGetString(graph, size, text.cast()))
                .map(|log| log.contains("cache_status_t::found")),
        }
    };
    is_cached
        .map_or(Origin::Model, |is_cached| if is_cached { Origin::Cache } else { Origin::Compiled })
}

/// # Safety
/// `graph` is valid.
pub(super) unsafe fn arguments(next: &Dispatch, graph: Handle) -> Vec<Argument> {
    let mut properties =
        GraphProperties { head: head(stype::GRAPH_PROPERTIES), ..Default::default() };
    // SAFETY: the caller vouches for the handle, and the struct is at least what the call fills.
    unsafe { next.zeGraphGetProperties(graph, (&raw mut properties).cast()) };
    let mut all = Box::<ArgumentProperties3>::default();
    let mut has_ranks = true;
    let argument = |index| {
        let mut ask = |stype, get: unsafe fn(&Dispatch, Handle, u32, _) -> u32| {
            all.second.first.head = head(stype);
            // SAFETY: as above.
            ok(unsafe { get(next, graph, index, (&raw mut *all).cast()) })
        };
        has_ranks = has_ranks
            && ask(stype::ARGUMENT_PROPERTIES_3, Dispatch::zeGraphGetArgumentProperties3).is_some();
        if !has_ranks {
            ask(stype::ARGUMENT_PROPERTIES, Dispatch::zeGraphGetArgumentProperties)?;
        }
        let ArgumentProperties { name, direction, dimensions, device_precision, .. } =
            all.second.first;
        // Before 1.2, unused axes are told only by their length of one.
        let used = dimensions.iter().rposition(|&length| length != 1).map_or(1, |last| last + 1);
        let rank = if has_ranks { all.rank as usize } else { used };
        let precision = PRECISIONS.get(device_precision as usize).map(|known| known.0.to_owned());
        Some(Argument {
            name: text(&name[..MAX_NAME_BYTES]),
            is_output: direction == ARGUMENT_OUTPUT,
            shape: dimensions.into_iter().take(rank).collect(),
            precision: precision.unwrap_or_else(|| format!("precision {device_precision}")),
        })
    };
    (0..properties.arguments).map_while(argument).collect()
}

/// For each name, the identities of the different graphs that have had it.
#[derive(Default)]
pub(super) struct Names(FxHashMap<String, Vec<Option<u64>>>);

impl Names {
    /// A name comes from the arguments alone, so that it is the same whether the graph was compiled
    /// or loaded, and by whichever compiler. Other graphs with the same arguments are numbered.
    pub fn give(&mut self, arguments: &[Argument], hash: Option<u64>) -> String {
        let mut signature = Xxh3Default::new();
        arguments.iter().for_each(|argument| signature.update(format!("{argument}\n").as_bytes()));
        let first = |is_output| arguments.iter().find(|argument| argument.is_output == is_output);
        let input = first(false).map(|input| format!("{}[{}]", input.name, input.shape_text()));
        let output = first(true).map_or("", |output| &output.name);
        let name =
            format!("{} -> {output} #{:04x}", input.unwrap_or_default(), signature.digest() as u16);
        let hashes = self.0.entry(name.clone()).or_default();
        if !hashes.contains(&hash) {
            hashes.push(hash);
        }
        match hashes.iter().position(|&known| known == hash) {
            None | Some(0) => name,
            Some(index) => format!("{name}.{}", index + 1),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_different_graph_with_the_same_arguments_gets_a_number() {
        let input = Argument { name: "x".into(), shape: vec![1, 8], ..Argument::default() };
        let arguments =
            [input, Argument { name: "y".into(), is_output: true, ..Argument::default() }];
        let mut names = Names::default();
        let [first, other, again] = [7, 8, 7].map(|hash| names.give(&arguments, Some(hash)));
        assert!(first.starts_with("x[1x8] -> y #"), "{first}");
        assert_eq!((other, again), (format!("{first}.2"), first));
    }

    #[test]
    fn a_large_input_is_sampled_and_a_small_one_is_not() {
        let mut input = vec![0_u8; 4 << 20];
        let hash_of = |input: &[u8]| hash(input.as_ptr() as usize, input.len()).unwrap();
        assert_eq!(hash_of(&input[..100]), (xxhash_rust::xxh3::xxh3_64(&input[..100]), false));
        let before = hash_of(&input);
        input[2 << 20] = 1;
        assert!(before.1 && before != hash_of(&input));
        assert_eq!(hash(8, 100), None);
    }
}

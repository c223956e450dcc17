//! Joins a trace file with what its process had not yet written: nothing lost, nothing doubled.

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};
use std::io;

use super::rings::{Replay, Rings};
use super::{Chunk, Definitions, Warning};
use crate::ring::{Checkpoint, IN_MEMORY};
use crate::{Encoder, Origin};

/// The further chunks, and whether the rings held all that the file lacks. Chunks whose records
/// are among the further ones are taken out of `filed`.
pub(super) fn recover(
    rings: Option<io::Result<Rings>>,
    filed: &mut Vec<Chunk>,
    definitions: &mut Definitions,
    warnings: &mut Vec<Warning>,
) -> (Vec<Chunk>, bool) {
    let discarded = definitions.segments.values().take(1).flat_map(|first| &first.serials);
    let mut last_serials = HashMap::<u32, u64>::from_iter(discarded.copied());
    for Origin { ring, serial, .. } in filed.iter().map(|chunk| chunk.header.origin) {
        let last = last_serials.entry(ring).or_default();
        *last = serial.max(*last);
    }
    let last_serial = |ring| last_serials.get(&ring).copied().unwrap_or(0);
    let (has_end, has_rings) = (definitions.end.is_some(), rings.is_some());
    let (mut recovered, mut starts, mut flaws) = (Vec::new(), HashMap::new(), Vec::new());
    match rings {
        None => {}
        Some(Err(error)) => flaws.push(error.to_string()),
        Some(Ok(mut rings)) => {
            definitions.add_table(&rings.table);
            for (ring, snapshot) in (0..).zip(std::mem::take(&mut rings.snapshots)) {
                let Ok(snapshot) = snapshot.map_err(|error| flaws.push(error.to_string())) else {
                    continue;
                };
                let (last, has_moved) = (last_serial(ring), rings.has_moved(ring, &snapshot));
                match last.cmp(&snapshot.filed) {
                    Ordering::Equal => {}
                    Ordering::Less => flaws.push("the file lacks chunks of its ring".into()),
                    // The process has exited since.
                    Ordering::Greater if has_end => continue,
                    Ordering::Greater if has_moved => {}
                    Ordering::Greater if snapshot.was_filing && last - 1 == snapshot.filed => {}
                    Ordering::Greater => {
                        flaws.push("its ring is older than the file, as after a power cut".into());
                        continue;
                    }
                }
                starts.insert(ring, snapshot.filed);
                flaws.extend(snapshot.flaw.map(|flaw| flaw.to_string()));
                recovered.extend(snapshot.chunks);
            }
        }
    }
    filed.retain(|chunk| {
        let Origin { ring, serial, .. } = chunk.header.origin;
        starts.get(&ring).is_none_or(|&start| serial <= start)
    });

    let noted = std::mem::take(&mut definitions.checkpoints);
    let was_in_memory = last_serials.keys().any(|&ring| ring >= IN_MEMORY)
        || definitions.process.loss_window_ms.is_some();
    let is_whole = has_rings && flaws.is_empty() && !was_in_memory;
    if !has_end {
        let holds = |(ring, checkpoint): &(u32, Checkpoint)| {
            !starts.contains_key(ring) && checkpoint.filed == last_serial(*ring)
        };
        match replay_checkpoints(noted.into_iter().filter(holds)) {
            Ok(chunks) => recovered.extend(chunks),
            Err(error) => flaws.push(error.to_string()),
        }
        warnings.extend(match (was_in_memory, has_rings) {
            (true, _) => Some(Warning::RingsInMemory),
            (false, false) => Some(Warning::NoEnd),
            (false, true) => None,
        });
    }
    let mut seen = HashSet::new();
    flaws.retain(|flaw| seen.insert(flaw.clone()));
    warnings.extend(flaws.into_iter().map(Warning::RingUnreadable));
    (recovered, is_whole)
}

/// The calls that were open when their rings were last flushed.
fn replay_checkpoints(noted: impl Iterator<Item = (u32, Checkpoint)>) -> io::Result<Vec<Chunk>> {
    let (mut encoder, mut chunks) = (Encoder::new()?, Vec::new());
    for (ring, checkpoint) in noted {
        let mut replay = Replay::new(&mut encoder, ring);
        replay.add(&checkpoint.carry)?;
        chunks.extend(replay.finish([0, 0])?);
    }
    Ok(chunks)
}

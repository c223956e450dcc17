//! Writes a trace as a folder of tables. Each process has files of its own, and they depend on no
//! other process, so that any number of commands can each add one.

mod rows;
mod table;

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use rayon::prelude::*;
use xputrace_format::run;

use crate::model::objects::ObjectFunctions;
use crate::model::{Part, Process, Selection, Trace};
use crate::progress;
use rows::{Rows, TABLES};

/// Each holds up to 30 MB of rows.
const MAX_THREADS: usize = 4;
/// A thread takes so many parts at a time, and makes a file of them: a few million calls.
const PARTS_PER_FILE: usize = 512;
/// Says which run and filters the folder is for. Engines pass over names that start so.
const CLAIM: &str = "_source";

pub fn write(trace: &Trace, selection: &Selection, folder: &Path) -> Result<()> {
    let unwritable = |error| {
        anyhow!(
            "cannot write {}: {error}; choose a writable folder with enough room",
            folder.display()
        )
    };
    selection.check(trace).map_err(anyhow::Error::msg)?;
    ensure!(
        !folder.is_file(),
        "{} is a file, and tables need a folder; remove it, or choose another name",
        folder.display()
    );
    let processes = Vec::from_iter(
        trace.processes().iter().filter(|process| selection.admits_process(process)),
    );
    // Damage may have taken a file's run.
    let run = trace.processes().iter().map(|process| &process.definitions().process.run).max();
    let Selection { from, to, api, name, .. } = selection;
    let source = format!("{run:?} {from:?} {to:?} {api:?} {name:?}\n");
    ensure!(
        run::claim(&folder.join(CLAIM), &source).map_err(unwritable)? == source,
        "{} holds the tables of another run, or of other filters; remove it, or choose another name",
        folder.display()
    );
    let threads = rayon::current_num_threads().min(MAX_THREADS);
    let write = |process: &&Process| write_process(process, selection, folder);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build()?;
    let write_all = || {
        progress::expect(processes.iter().map(|process| selection.readings(process)).sum());
        pool.install(|| processes.par_iter().try_for_each(write))
    };
    progress::during("exporting", write_all).map_err(unwritable)
}

fn write_process(process: &Process, selection: &Selection, folder: &Path) -> io::Result<()> {
    let (rows, objects) = (Rows::new(process, selection, folder), ObjectFunctions::of(process));
    for table in TABLES {
        clear(&rows.partition(table), &rows.stem)?;
    }
    let write_host = || {
        let parts = selection.parts(process);
        let mut pieces = Vec::from_iter(parts.chunks(PARTS_PER_FILE));
        pieces.resize(pieces.len().max(1), &[]);
        let write = |(piece, parts)| rows.write_events(piece, parts, &objects);
        let found: io::Result<Vec<Vec<Part>>> =
            pieces.into_par_iter().enumerate().map(write).collect();
        // What lives in a range was made before it, and may be released after it.
        let is_cut = selection.from.or(selection.to).is_some();
        let found = found?.concat();
        rows.write_objects(&objects, if is_cut { process.parts().collect() } else { found })
    };
    let (device, host) = rayon::join(|| rows.write_device_work(), write_host);
    device.and(host)?;
    rows.write_ranges()?;
    rows.write_media()?;
    rows.write_process()
}

/// Makes the folder, without what an earlier conversion of this process left there.
fn clear(partition: &Path, stem: &str) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(partition)?;
    for entry in fs::read_dir(partition)? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if name.ends_with(".parquet") && name.rsplitn(4, '.').nth(3) == Some(stem) {
            fs::remove_file(&path)?;
        }
    }
    Ok(())
}

//! The tables of `export -o x.parquet`. The end-to-end tests query them with DuckDB.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use insta::assert_snapshot;
use parquet::file::reader::SerializedFileReader;
use tempfile::TempDir;

use crate::builder::*;
use crate::{cluster, folder_with, run, samples, transcript, xputrace};

/// The rows of each file. All that is there must be for its owner alone.
fn tables(folder: &TempDir, name: &str) -> BTreeMap<PathBuf, Vec<String>> {
    let (root, mut found) = (folder.path().join(name), BTreeMap::new());
    let mut paths = vec![root.clone()];
    while let Some(path) = paths.pop() {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
        if path.is_dir() {
            paths.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if !path.ends_with("_source") {
            let rows = SerializedFileReader::new(File::open(&path).unwrap()).unwrap().into_iter();
            let rows = rows.map(|row| row.unwrap().to_string()).collect();
            found.insert(path.strip_prefix(&root).unwrap().to_owned(), rows);
        }
    }
    found
}

fn export(folder: &TempDir, arguments: &str) -> BTreeMap<PathBuf, Vec<String>> {
    let output = run(folder, &format!("export trace -o {arguments}"));
    assert!(output.status.success(), "{output:?}");
    tables(folder, arguments.split(' ').next().unwrap())
}

fn count(tables: &BTreeMap<PathBuf, Vec<String>>, table: &str) -> usize {
    tables.iter().filter(|(path, _)| path.starts_with(table)).map(|(_, rows)| rows.len()).sum()
}

#[test]
fn the_tables_have_polls_failures_losses_and_what_never_ended() {
    let mut timeless = Builder::uncalibrated("alpha", 300);
    timeless.call(FINISH, [5, 9], &[0xc000]);
    let folder = folder_with([samples::opencl(), samples::level_zero(), timeless]);
    let file =
        |(path, rows): (PathBuf, Vec<String>)| format!("{}\n{}\n", path.display(), rows.join("\n"));
    assert_snapshot!(String::from_iter(export(&folder, "t.parquet").into_iter().map(file)));
}

#[test]
fn files_that_are_converted_apart_and_at_once_give_the_rows_of_the_whole() {
    let mut drifting = cluster::rank(4, 5, 100, |ticks| ticks + ticks / 20_000);
    for index in 0..70_000 {
        drifting.call(FINISH, [index * 1_000_003, index * 1_000_003 + 999_001], &[index % 5_000]);
        if index % 100 == 0 {
            drifting.end_chunk();
        }
    }
    let folder = folder_with(cluster::job(4).chain([drifting]));
    let convert = |file: &Path| {
        xputrace(&folder).arg("export").arg(file).args(["-o", "apart.parquet"]).spawn().unwrap()
    };
    let files = fs::read_dir(folder.path().join("trace")).unwrap();
    for mut child in Vec::from_iter(files.map(|file| convert(&file.unwrap().path()))) {
        assert!(child.wait().unwrap().success());
    }
    let whole = export(&folder, "whole.parquet");
    assert_eq!((count(&whole, "calls"), count(&whole, "calls/rank=4")), (70_012, 70_000));
    assert!(tables(&folder, "apart.parquet") == whole);
    assert!(export(&folder, "apart.parquet") == whole, "a second conversion adds nothing");
}

#[test]
fn ranges_have_a_table() {
    let folder = folder_with([crate::ranges::training(1, 100_000)]);
    let mut tables = export(&folder, "t.parquet");
    tables.retain(|path, _| path.starts_with("ranges"));
    assert_snapshot!(tables.into_values().flatten().collect::<Vec<_>>().join("\n"));
    assert_eq!(count(&export(&folder, "cut.parquet --name load"), "ranges"), 1);
}

#[test]
fn filters_cut_the_tables_and_a_folder_takes_one_set_of_them() {
    let folder = folder_with(cluster::job(4));
    let counts = |arguments| {
        let tables = export(&folder, arguments);
        ["processes", "calls", "device_work"].map(|table| count(&tables, table))
    };
    assert_eq!(counts("a.parquet --process rank1,node1"), [3, 9, 3]);
    assert_eq!(counts("b.parquet --from 150us --to 250us"), [4, 1, 1]);
    assert_eq!(counts("c.parquet --name axpy"), [4, 0, 4]);
    assert_eq!(counts("d.parquet --api level-zero"), [4, 0, 0]);
    assert!(
        transcript(&folder, "export trace -o c.parquet").contains("or of other filters; remove it")
    );
    fs::write(folder.path().join("e.parquet"), "").unwrap();
    assert!(transcript(&folder, "export trace -o e.parquet").contains("tables need a folder"));
}

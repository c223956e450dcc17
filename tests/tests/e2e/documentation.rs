//! The documentation's commands run, its options exist, and its links lead somewhere.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use xputrace_tests::{Sandbox, client, product};

/// A line with one of these is a synopsis, waits for a user, or needs what another test sets up.
const NOT_RUN: [&str; 9] = [
    "[",
    "…",
    " open ",
    "mpirun",
    "run1",
    "python",
    "sample_multi_transcode",
    "roofline bytes",
    "cargo",
];
/// The traces that examples take for granted.
const TRACES: [&str; 8] = ["TRACE", "OLD", "NEW", "OLD1", "OLD2", "NEW1", "NEW2", "after"];

fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let files = [root.to_owned(), root.join("docs")].map(|folder| fs::read_dir(folder).unwrap());
    let paths = files.into_iter().flatten().map(|file| file.unwrap().path());
    let paths = paths.filter(|path| path.extension().is_some_and(|ending| ending == "md"));
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// The lines of `sh` blocks that use the command, without their comments.
fn commands(page: &str) -> impl Iterator<Item = &str> {
    let blocks =
        page.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix("sh\n"));
    let lines = blocks.flat_map(str::lines).map(|line| line.split(" #").next().unwrap().trim());
    lines.filter(|line| line.contains("xputrace "))
}

#[test]
fn each_example_runs() {
    let opencl = client("diff_opencl").opencl().build();
    let level_zero = client("diff_level_zero").level_zero().build();
    let program = format!("#!/bin/sh\n{opencl:?} 2 5 && PLANT_ROUNDS=2 exec {level_zero:?}\n");
    let mut count = 0;
    for (path, page) in pages() {
        let sandbox = Sandbox::new();
        let place = |name: &str| sandbox.path().join(name);
        for name in ["app", "train", "serve"] {
            crate::common::write_script(&sandbox, &place(name), &program);
        }
        symlink(&product().command, place("xputrace")).unwrap();
        let search = format!("{}:{}", sandbox.path().display(), std::env::var("PATH").unwrap());
        let run = |line: &str| {
            let mut shell = sandbox.command("bash");
            shell.software_driver().env("PATH", &search).args(["-c", line]).run()
        };
        for line in commands(&page).filter(|line| !NOT_RUN.iter().any(|word| line.contains(word))) {
            for name in
                line.split(' ').filter(|word| TRACES.contains(word) && !place(word).exists())
            {
                assert!(run(&format!("xputrace record -o {name} ./app")).status.success());
            }
            let output = run(line.trim_end_matches('&'));
            // Any verdict of a diff will do.
            let has_worked = output.status.success() || output.stdout.contains("Wall time: ");
            assert!(has_worked, "{}: {line}\n{}", path.display(), output.stderr);
            count += 1;
        }
    }
    assert!(count >= 25, "only {count} examples were found");
}

#[test]
fn each_option_in_an_example_exists() {
    let sandbox = Sandbox::new();
    for (path, page) in pages() {
        for line in commands(&page).filter(|line| !line.contains("cargo")) {
            let own = line.rsplit("xputrace ").next().unwrap().split([')', '#']).next().unwrap();
            let mut words = own.split([' ', '[', ']']).take_while(|word| *word != "--");
            let help = sandbox.xputrace().args([words.next().unwrap(), "--help"]).succeed().stdout;
            let known = BTreeSet::from_iter(help.split([' ', ',', '\n']));
            for option in words.filter(|word| word.starts_with('-')) {
                assert!(known.contains(option), "{}: {line}", path.display());
            }
        }
    }
}

#[test]
fn each_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
    };
    let mut broken = Vec::new();
    for (path, page) in pages() {
        let links = page.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.starts_with("http")) {
            let (file, part) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let text = fs::read_to_string(&target).unwrap_or_default();
            let mut headings = text.lines().filter(|line| line.starts_with('#'));
            if !target.exists() || !part.is_empty() && !headings.any(|line| anchor(line) == part) {
                broken.push(format!("{}: {link}", path.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

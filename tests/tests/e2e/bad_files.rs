//! Each command that reads a trace says in one line why it cannot.

use std::fs;

use xputrace_format::{FORMAT_VERSION, file_header};
use xputrace_tests::Sandbox;

use crate::common::{only_line, scenario};

#[test]
fn a_missing_empty_foreign_or_newer_file_gets_one_line_that_names_the_cause() {
    let sandbox = Sandbox::new();
    let mut newer =
        fs::read(&scenario(&sandbox, "processes", "child").trace().1.files()[0]).unwrap();
    let version = FORMAT_VERSION.to_le_bytes();
    let at = file_header().windows(4).position(|bytes| bytes == version).unwrap();
    newer[at..at + 4].copy_from_slice(&(FORMAT_VERSION + 1).to_le_bytes());
    for (name, bytes) in [("b", &b""[..]), ("c", b"{\"traceEvents\":[]}"), ("d", &newer)] {
        fs::write(sandbox.path().join(name), bytes).unwrap();
    }
    fs::create_dir(sandbox.path().join("e")).unwrap();
    let causes = [
        ("a", "No such file"),
        ("b", "is empty"),
        ("c", "not an xputrace trace"),
        ("d", &format!("format version {}", FORMAT_VERSION + 1)),
        ("e", "holds no .xtrace file"),
    ];
    for (name, cause) in causes {
        for command in [&["summary"][..], &["print"], &["export", "-o", "out.json"]] {
            let output = sandbox.xputrace().args(command).arg(name).run();
            assert_eq!((output.status.code(), &*output.stdout), (Some(2), ""), "{output:?}");
            assert!(only_line(&output.stderr).contains(cause), "{output:?}");
        }
    }
    assert!(!sandbox.path().join("out.json").exists());
}

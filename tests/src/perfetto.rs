//! Perfetto's own trace processor and UI, which `tests/perfetto` has the scripts for.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::product::{profile_folder, run_build_tool, tests_folder};
use crate::{Invocation, Sandbox};

/// Every cell is text.
pub type Rows = Vec<Vec<String>>;

static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = profile_folder().with_file_name("perfetto");
    run_build_tool(Command::new("bash").arg(tests_folder().join("perfetto/install")).arg(&folder));
    folder
});

fn script<'s>(sandbox: &'s Sandbox, name: &str) -> Invocation<'s> {
    let mut node = sandbox.command(FOLDER.join("node"));
    node.arg(tests_folder().join("perfetto").join(name));
    node
}

/// Loads the file, which must give Perfetto no cause for complaint, and answers each query.
#[track_caller]
pub fn query<const N: usize>(
    sandbox: &Sandbox,
    file: impl AsRef<Path>,
    queries: [&str; N],
) -> [Rows; N] {
    // Flows that find no slice count only as information.
    let problems = "select name, value from stats where value > 0
        and (severity != 'info' or name glob 'flow_*' or name glob 'misplaced_*')";
    let mut node = script(sandbox, "query.js");
    let output =
        node.arg(FOLDER.join("ui")).arg(file.as_ref()).args(queries).arg(problems).succeed();
    let mut answers: Vec<Rows> = serde_json::from_str(&output.stdout).unwrap();
    assert_eq!(answers.pop(), Some(Vec::new()), "{}", file.as_ref().display());
    answers.try_into().unwrap()
}

/// Opens a page of `xputrace open` in Chromium, where `ui` leads to the real Perfetto UI. Gives the
/// first cell of its answer to the query.
#[track_caller]
pub fn visit(sandbox: &Sandbox, ui: &str, page: &str, query: &str) -> String {
    let output = script(sandbox, "visit.js").arg(&*FOLDER).args([ui, page, query]).succeed();
    output.stdout.trim_end().into()
}

//! Builds what is being tested.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

pub struct Product {
    /// `libtrace.so`
    pub library: PathBuf,
    /// `xputrace`
    pub command: PathBuf,
    /// `libze_software.so`
    pub software_driver: PathBuf,
}

/// Built once per process, in the profile of the tests, or else that of `XPUTRACE_TEST_PROFILE`.
pub fn product() -> &'static Product {
    static PRODUCT: LazyLock<Product> = LazyLock::new(build);
    &PRODUCT
}

/// Such as `target/release`, two levels above the test's own executable.
pub(crate) fn profile_folder() -> PathBuf {
    let test = std::env::current_exe().unwrap();
    test.ancestors().nth(2).expect("tests run from cargo's target folder").to_owned()
}

pub(crate) fn tests_folder() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn build() -> Product {
    let folder = match std::env::var("XPUTRACE_TEST_PROFILE").as_deref() {
        Ok("release") => profile_folder().with_file_name("release"),
        _ => profile_folder(),
    };
    let profile = match folder.file_name().unwrap().to_str().unwrap() {
        "debug" => "dev",
        other => other,
    };
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(tests_folder()).args(["build", "--profile", profile, "--target-dir"]);
    cargo.arg(folder.parent().unwrap());
    cargo.args(["--package", "xputrace"]);
    // Build scripts that watch what cargo set for this test would run again each time.
    for (name, _) in std::env::vars_os() {
        let prefixes = ["CARGO_PKG_", "CARGO_MANIFEST_"];
        if prefixes.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    run_build_tool(&mut cargo);
    // The command's build script has built the libraries.
    let target = format!("{}-unknown-linux-gnu", std::env::consts::ARCH);
    let libraries = folder.join("embedded").join(target).join(folder.file_name().unwrap());
    Product {
        library: libraries.join("libtrace.so"),
        command: folder.join("xputrace"),
        software_driver: libraries.join("libze_software.so"),
    }
}

pub(crate) fn run_build_tool(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| {
        panic!("cannot run {command:?}: {error}; tests/run installs what the tests need")
    });
    assert!(output.status.success(), "{command:?}:\n{}", String::from_utf8_lossy(&output.stderr));
}

//! What the trace says about the software that it was made on, and what `libtrace.so` is made of.

use std::fs;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::json;
use xputrace_tests::{Sandbox, client, product};

use crate::common::dynamic_symbols;

fn unix_nanos() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos() as u64
}

#[test]
fn the_trace_names_its_process() {
    let (sandbox, program, before) =
        (Sandbox::new(), client("launch").opencl().build(), unix_nanos());
    let summary = sandbox.command(&program).arg("1").env("UNRELATED", "1").trace().1.summary();
    let process = &summary["processes"][0];
    assert_eq!(process["program"], json!(fs::canonicalize(&program).unwrap()));
    assert_eq!(process["command_line"], json!([program, "1"]));
    assert_eq!(process["host"], sandbox.command("uname").arg("-n").succeed().stdout.trim());
    assert_eq!(process["parent_pid"], std::process::id());
    assert_eq!(process["environment"], json!({"OCL_ICD_VENDORS": "pocl.icd"}));
    assert!((before..unix_nanos()).contains(&process["started_unix_ns"].as_u64().unwrap()));
}

#[test]
fn the_trace_names_the_device_driver_and_loader_as_clinfo_does() {
    let sandbox = Sandbox::new();
    let summary = sandbox.command(client("launch").opencl().build()).arg("1").trace().1.summary();
    let clinfo = sandbox.command("clinfo").arg("--raw").succeed().stdout;
    let property = |name: &str| {
        let key = format!("{name} ");
        clinfo.lines().find_map(|line| line.split_once(&key)).expect(name).1.trim()
    };
    let process = &summary["processes"][0];
    assert_eq!(process["devices"][0]["name"], property("CL_DEVICE_NAME"));
    assert_eq!(process["devices"][0]["driver_version"], property("CL_DRIVER_VERSION"));
    assert_eq!(process["loaders"][0]["version"], property("CL_ICDL_VERSION"));
}

#[test]
fn the_loader_driver_and_compiler_are_listed_with_readelfs_build_ids() {
    let sandbox = Sandbox::new();
    let summary = sandbox.command(client("launch").opencl().build()).arg("1").trace().1.summary();
    let libraries = summary["processes"][0]["libraries"].as_array().unwrap();
    for (role, name) in
        [("loader", "/libOpenCL.so"), ("driver", "/libpocl.so"), ("compiler", "/libLLVM")]
    {
        let found =
            libraries.iter().find(|library| library["path"].as_str().unwrap().contains(name));
        assert_eq!(found.unwrap_or_else(|| panic!("no {name} in {libraries:#?}"))["role"], role);
    }
    for library in libraries {
        let path = library["path"].as_str().unwrap();
        let notes = sandbox.command("readelf").args(["--notes", path]).succeed().stdout;
        let build_id = notes.lines().find_map(|line| line.trim().strip_prefix("Build ID: "));
        assert_eq!(library["build_id"].as_str(), build_id, "{path}");
    }
}

#[test]
fn the_library_links_neither_loader() {
    let sandbox = Sandbox::new();
    let needs =
        sandbox.command("readelf").arg("--dynamic").arg(&product().library).succeed().stdout;
    assert!(needs.contains("[libc.so"), "{needs}");
    assert!(!needs.contains("libOpenCL") && !needs.contains("libze_"), "{needs}");
    let imports = dynamic_symbols(&product().library, "--undefined-only");
    assert_eq!(imports.iter().find(|name| is_api_function(name)), None);
}

/// Leaves out the Level Zero loader's own `zel` and `zeLoader` functions, and its dispatch tables.
fn is_api_function(name: &str) -> bool {
    let prefix = name.split(|c: char| c.is_ascii_uppercase()).next().unwrap();
    ["cl", "ze", "zet", "zes", "zer"].contains(&prefix)
        && !name.starts_with("zeLoader")
        && !name.ends_with("ProcAddrTable")
}

#[test]
fn the_library_exports_every_function_that_the_installed_loaders_export() {
    let (sandbox, ours) = (Sandbox::new(), dynamic_symbols(&product().library, "--defined-only"));
    for loader in ["libOpenCL.so", "libze_loader.so"] {
        let path = sandbox.command("cc").arg(format!("-print-file-name={loader}")).succeed().stdout;
        let mut theirs = dynamic_symbols(path.trim(), "--defined-only");
        theirs.retain(|name| is_api_function(name));
        assert!(theirs.len() > 100, "{loader} exports {theirs:?}");
        assert_eq!(Vec::from_iter(theirs.difference(&ours)), [""; 0]);
    }
}

//! One program and one loader.

use super::*;

fn check(api: Api, way: &str, variables: &[(&str, &str)]) {
    println!("{} by {way} with {variables:?}", api.workload);
    let sandbox = Sandbox::new();
    let is_linked = way.starts_with("linked");
    let mut command =
        api.command(&sandbox, if is_linked { api.linked() } else { api.unlinked() }.build());
    command.env("WAY", way.trim_start_matches("linked-"));
    for (name, value) in variables {
        command.env(name, value);
    }
    api.assert_exactly_once(&command.trace_unchanged());
}

const LEVEL_ZERO_WAYS: [&str; 6] =
    ["linked", "dlsym", "tables", "old-tables", "linked-tables", "stub"];

#[test]
fn opencl_is_seen_by_symbol_and_by_each_kind_of_lookup() {
    for way in ["linked", "dlsym", "dlvsym", "default", "next", "deep"] {
        check(OPENCL, way, &[]);
    }
}

#[test]
fn level_zero_is_seen_by_symbol_lookup_table_and_static_stub() {
    for way in LEVEL_ZERO_WAYS.into_iter().chain(["default", "next", "deep"]) {
        check(LEVEL_ZERO, way, &[]);
    }
}

#[test]
fn a_loader_opened_by_path_is_seen() {
    for api in APIS {
        let path = api.loader_path(&Sandbox::new()).canonicalize().unwrap();
        check(api, "dlsym", &[("LOADER", path.to_str().unwrap())]);
    }
}

#[test]
fn a_versioned_lookup_of_the_next_definition_is_seen() {
    let sandbox = Sandbox::new();
    let program = OPENCL.unlinked().arg("-Wl,--no-as-needed").opencl().build();
    let mut command = OPENCL.command(&sandbox, program);
    OPENCL.assert_exactly_once(&command.env("WAY", "versioned-next").trace_unchanged());
}

#[test]
fn the_loaders_tracing_and_validation_layers_add_no_calls() {
    let layers = [
        ("ZE_ENABLE_TRACING_LAYER", "1"),
        ("ZE_ENABLE_VALIDATION_LAYER", "1"),
        ("ZE_ENABLE_PARAMETER_VALIDATION", "1"),
    ];
    // An old loader's layers refuse an older version.
    for way in LEVEL_ZERO_WAYS.into_iter().filter(|&way| way != "old-tables") {
        check(LEVEL_ZERO, way, &layers);
    }
}

#[test]
fn wrapped_handles_change_nothing() {
    for way in LEVEL_ZERO_WAYS {
        check(LEVEL_ZERO, way, &[("ZE_ENABLE_LOADER_INTERCEPT", "1")]);
    }
}

#[test]
fn two_drivers_are_both_timed_with_and_without_handle_wrapping() {
    for (way, ddi_handles) in [("dlsym", "0"), ("dlsym", "1"), ("tables", "0"), ("tables", "1")] {
        let sandbox = Sandbox::new();
        let drivers = [&product().software_driver, &second_driver(&sandbox)];
        let mut command = LEVEL_ZERO.command(&sandbox, LEVEL_ZERO.unlinked().build());
        command.env("ZE_ENABLE_ALT_DRIVERS", drivers.map(|path| path.to_str().unwrap()).join(","));
        let run =
            command.env("WAY", way).env("ZE_SOFTWARE_DDI_HANDLES", ddi_handles).trace_unchanged();
        LEVEL_ZERO.assert_exactly_once(&run);
        assert!(matches!(devices(&run.0)[..], [one, other] if one != other));
    }
}

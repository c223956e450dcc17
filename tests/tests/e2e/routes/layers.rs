//! The routes that need no preloading.

use super::*;

/// The program and its arguments are yet to be added.
pub fn record_via_layer(api: Api, sandbox: &Sandbox) -> Invocation<'_> {
    let mut record = api.command(sandbox, &product().command);
    record.args(["record", "--via", "layer", "--"]);
    record
}

pub fn as_layer<'s>(sandbox: &'s Sandbox, command: &mut Invocation) -> (Output, Trace<'s>) {
    let trace = sandbox.trace(format!("layer{}", sandbox.file_names().len()));
    (command.env("XPUTRACE_OUTPUT", trace.path()).succeed(), trace)
}

#[test]
fn the_library_is_an_opencl_layer() {
    let sandbox = Sandbox::new();
    for program in [OPENCL.linked(), OPENCL.unlinked()] {
        let mut command = OPENCL.command(&sandbox, program.build());
        command.env("OPENCL_LAYERS", &product().library);
        OPENCL.assert_exactly_once(&as_layer(&sandbox, &mut command));
    }
}

#[test]
fn record_stands_in_as_level_zeros_tracing_layer() {
    let sandbox = Sandbox::new();
    for way in ["dlsym", "tables", "old-tables", "stub"] {
        println!("{way}");
        let mut record = record_via_layer(LEVEL_ZERO, &sandbox);
        record.env("WAY", way).arg(LEVEL_ZERO.unlinked().build());
        LEVEL_ZERO.assert_exactly_once(&as_layer(&sandbox, &mut record));
    }
}

#[test]
fn a_layer_sees_a_deeply_bound_plugin_that_is_closed_again() {
    for api in APIS {
        let sandbox = Sandbox::new();
        let mut record = record_via_layer(api, &sandbox);
        record.arg(client("routes/host").build()).arg("deep").arg(api.unlinked().shared().build());
        api.assert_exactly_once(&as_layer(&sandbox, &mut record));
    }
}

#[test]
fn a_layer_and_preloading_together_record_each_call_once() {
    for api in APIS {
        let sandbox = Sandbox::new();
        for program in [api.linked(), api.unlinked()] {
            let mut record = record_via_layer(api, &sandbox);
            api.assert_exactly_once(&as_layer(
                &sandbox,
                record.preload_tracer().arg(program.build()),
            ));
        }
    }
}

#[test]
fn the_validation_layer_still_works_below_the_tracer() {
    let sandbox = Sandbox::new();
    let mut record = record_via_layer(LEVEL_ZERO, &sandbox);
    record.env("ZE_ENABLE_VALIDATION_LAYER", "1").env("ZE_ENABLE_PARAMETER_VALIDATION", "1");
    let run = as_layer(&sandbox, record.arg(LEVEL_ZERO.linked().build()));
    LEVEL_ZERO.assert_exactly_once(&run);
    assert!(run.1.summary().to_string().contains("validation layer"));
}

#[test]
fn the_static_stubs_loader_stays_the_same_file() {
    let sandbox = Sandbox::new();
    let folder = sandbox.path().join("chosen");
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join(LEVEL_ZERO.loader), "the chosen loader").unwrap();
    let mut record = record_via_layer(LEVEL_ZERO, &sandbox);
    record.env("XDG_CACHE_HOME", sandbox.path()).env("ZEL_LIBRARY_PATH", &folder);
    record.args([
        "sh",
        "-c",
        r#"cat "$ZEL_LIBRARY_PATH/libze_loader.so.1"; echo " ${LD_PRELOAD-alone}""#,
    ]);
    assert_eq!(record.succeed().stdout, "the chosen loader alone\n");
}

#[test]
fn a_search_path_that_comes_first_is_outflanked() {
    let sandbox = Sandbox::new();
    let folder = LEVEL_ZERO.loader_path(&sandbox).with_file_name("");
    let rpath = format!("-Wl,--disable-new-dtags,-rpath,{}", folder.display());
    let program = client("routes/environment").arg(rpath).build();
    let mut record = record_via_layer(LEVEL_ZERO, &sandbox);
    let redirected = PathBuf::from(record.arg(program).succeed().stdout);
    let file = |folder: &Path, name| folder.join(name).canonicalize().unwrap();
    for name in [LEVEL_ZERO.loader, "libze_validation_layer.so.1"] {
        assert_eq!(file(&redirected, name), file(&folder, name));
    }
    assert!(file(&redirected, "libze_tracing_layer.so.1").ends_with("libtrace.so"));
}

#[test]
fn the_variable_picks_the_route_and_a_tracing_layer_in_use_is_not_displaced() {
    let sandbox = Sandbox::new();
    let mut record = sandbox.xputrace();
    record.env("XPUTRACE_VIA", "layer").env("ZE_ENABLE_TRACING_LAYER", "1");
    let output = record.args(["record", "true"]).run();
    assert_eq!(output.status.code(), Some(2));
    assert!(output.stderr.contains("--via layer would displace"), "{output:?}");
}

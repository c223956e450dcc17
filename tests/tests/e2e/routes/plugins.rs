//! Loaders that plugins bring with them.

use super::*;

#[test]
fn a_plugins_loader_is_seen_however_the_plugin_reaches_it() {
    for api in APIS {
        let needs_loader =
            || api.unlinked().arg("-Wl,--no-as-needed").arg(format!("-l:{}", api.loader));
        for (plugin, way) in
            [(api.linked(), ""), (api.unlinked(), "dlsym"), (needs_loader(), "next")]
        {
            let sandbox = Sandbox::new();
            let mut host = api.host(&sandbox);
            host.env("WAY", way).arg("run").arg(plugin.shared().build());
            api.assert_exactly_once(&host.trace_unchanged());
        }
    }
}

#[test]
fn a_renamed_private_loader_is_seen_alone_and_beside_the_systems() {
    for api in APIS {
        let sandbox = Sandbox::new();
        let (private, plain) =
            (api.plugin_with_private_loader(&sandbox), api.linked().shared().build());
        api.assert_exactly_once(&api.host(&sandbox).arg("run").arg(&private).trace_unchanged());
        let mut host = api.host(&sandbox);
        host.arg("run").arg(&private).arg("run").arg(&plain).arg("run").arg(&private);
        api.assert_exactly_once(&host.trace_unchanged());
    }
}

#[test]
fn each_of_two_loaders_gets_its_own_users_calls() {
    let sandbox = Sandbox::new();
    let private = LEVEL_ZERO.plugin_with_private_loader(&sandbox);
    let mut host = LEVEL_ZERO.host(&sandbox);
    // The second wraps handles, so a call that goes to the wrong loader fails.
    host.arg("run").arg(&private).arg("ZE_ENABLE_LOADER_INTERCEPT=1");
    host.arg(format!("ZE_ENABLE_ALT_DRIVERS={}", second_driver(&sandbox).display()));
    let run = host
        .arg("run")
        .arg(LEVEL_ZERO.linked().shared().build())
        .arg("run")
        .arg(&private)
        .trace_unchanged();
    LEVEL_ZERO.assert_exactly_once(&run);
    assert!(matches!(devices(&run.0)[..], [one, other, again] if one != other && one == again));
}

#[test]
fn a_loader_can_be_closed_and_opened_again() {
    for api in APIS {
        for plugin in [api.linked(), api.unlinked()].map(|plugin| plugin.shared().build()) {
            let sandbox = Sandbox::new();
            let mut host = api.host(&sandbox);
            host.arg("once").arg(&plugin).arg("once").arg(&plugin);
            api.assert_exactly_once(&host.trace());
        }
    }
}

#[test]
fn a_deeply_bound_plugin_is_named_as_missing() {
    for (api, verb) in [(OPENCL, "deep"), (LEVEL_ZERO, "deep"), (OPENCL, "load")] {
        let (sandbox, plugin) = (Sandbox::new(), api.linked().shared().build());
        let mut host = api.host(&sandbox);
        host.arg("run").arg(api.unlinked().shared().build()).arg(verb).arg(&plugin);
        let (output, trace) = host.trace_unchanged();
        let expected = format!("{}, which was opened with RTLD_DEEPBIND", plugin.display());
        let summary = trace.summary_with_warnings();
        assert!(
            matches!(summary.warnings()[..], [only] if only.contains(&expected)),
            "{:?}",
            summary.warnings()
        );
        assert!(output.stderr.contains(&expected) && output.stderr.contains("--via layer"));
    }
}

#[test]
fn a_deeply_bound_plugin_with_no_loader_causes_no_trace() {
    let sandbox = Sandbox::new();
    let mut host = OPENCL.host(&sandbox);
    let plugin = client("routes/probe").shared().build();
    let (output, trace) = host.env("NAMES", "").arg("deep").arg(plugin).trace_unchanged();
    assert_eq!((&*output.stderr, trace.path().exists()), ("", false));
}

#[test]
fn a_loader_that_is_used_unseen_is_reported() {
    for api in APIS {
        let sandbox = Sandbox::new();
        let mut ahead = api.command(&sandbox, api.linked().build());
        ahead.preload(&api.loader_path(&sandbox));
        let mut deep = api.host(&sandbox);
        // The probe keeps the loader open until the end.
        deep.arg("run").arg(client("routes/probe").shared().build());
        deep.env("NAMES", "").env("WAY", "dlsym").arg("deep").arg(api.unlinked().shared().build());
        for mut command in [ahead, deep] {
            let summary = command.trace_unchanged().1.summary_with_warnings();
            let is_said = matches!(summary.warnings()[..], [only] if only.contains("went past"));
            assert!(is_said, "{:?}", summary.warnings());
        }
    }
}

#[test]
fn a_shim_that_exports_the_api_is_not_taken_for_a_loader() {
    let sandbox = Sandbox::new();
    let shim = client("routes/shim").arg("-DSHIM").arg("-Wl,-Bsymbolic-functions").shared().build();
    let (_, trace) = sandbox.command(client("routes/shim").build()).arg(shim).trace();
    let expected = [("clGetPlatformIDs", 1), ("clGetPlatformInfo", 1)];
    assert_eq!(trace.summary().counts("calls"), expected.into());
}

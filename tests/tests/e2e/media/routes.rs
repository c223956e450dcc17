//! Each call is recorded once, although dispatchers and runtimes export and call the same names.

use super::*;

#[test]
fn linked_and_looked_up_calls_are_recorded_once() {
    let sandbox = sandbox();
    for dispatcher in DISPATCHERS {
        let run = scenario(&sandbox, dispatcher, "transcode").trace_unchanged();
        let summary = exactly_once(&run);
        assert_eq!(table(&summary), TRANSCODED);
        let libraries = summary["processes"][0]["libraries"].as_array().unwrap();
        let role_of = |name: &str| {
            let found = libraries.iter().find(|it| it["path"].as_str().unwrap().contains(name));
            found.map(|library| library["role"].as_str().unwrap())
        };
        assert_eq!(role_of(dispatcher), Some("loader"));
        assert_eq!(role_of(sandbox.path().to_str().unwrap()), Some("driver"));

        for way in ["dlsym", "dlvsym", "default", "next", "deep"] {
            let mut program = command(&sandbox, unlinked(dispatcher).build());
            let run = program.env("LOADER", dispatcher).env("WAY", way).trace();
            assert_eq!(table(&exactly_once(&run)), TRANSCODED, "{dispatcher} {way}");
        }
    }
}

#[test]
fn each_plugin_keeps_the_dispatcher_that_it_was_linked_to() {
    let sandbox = sandbox();
    let [vpl, media_sdk] = DISPATCHERS.map(|dispatcher| linked(dispatcher).shared().build());
    // With libmfx in the global scope, only its symbols' versions lead the first to libvpl.
    let with_media_sdk = client("routes/host").arg("-Wl,--no-as-needed").arg("-l:libmfx.so.1");
    for host in [client("routes/host"), with_media_sdk] {
        let mut host = command(&sandbox, host.build());
        host.args(["SCENARIO=own", "run"]).arg(&vpl).args(["SCENARIO=waits", "once"]);
        host.arg(&media_sdk).args(["SCENARIO=transcode", "run"]).arg(&vpl);
        exactly_once(&host.trace_unchanged());
    }
}

/// As one does whose dispatcher is linked statically.
#[test]
fn a_program_that_opens_a_runtime_is_recorded_once() {
    let sandbox = sandbox();
    let mut program = command(&sandbox, unlinked(MEDIA_SDK).build());
    let run = program.env("LOADER", "libmfx-gen.so.1.2").trace_unchanged();
    assert_eq!(table(&exactly_once(&run)), TRANSCODED);
}

#[test]
fn a_plugin_that_preloading_cannot_reach_is_named() {
    let sandbox = sandbox();
    let mut host = command(&sandbox, client("routes/host").build());
    let (output, trace) = host.arg("deep").arg(linked(VPL).shared().build()).trace_unchanged();
    let warning = trace.summary_with_warnings().warnings().concat();
    assert!(
        warning.contains("media calls from") && warning.contains("libpipeline.so"),
        "{warning}"
    );
    assert!(output.stderr.contains("RTLD_DEEPBIND") && !output.stderr.contains("--via layer"));
}

#[test]
fn a_program_that_links_a_runtime_is_recorded_once() {
    let sandbox = sandbox();
    let runtime = client("media/runtime").shared().build();
    let program = unlinked(VPL).arg("-DLINKED").arg("-DMEDIA_SDK").arg(runtime).build();
    assert_eq!(table(&exactly_once(&command(&sandbox, program).trace_unchanged())), TRANSCODED);
}

#[test]
fn a_probe_finds_only_what_the_dispatcher_has() {
    let sandbox = sandbox();
    for (dispatcher, own) in [(VPL, "has MFXLoad"), (MEDIA_SDK, "has MFXDoWork")] {
        for program in [linked(dispatcher), unlinked(dispatcher)] {
            let mut program = command(&sandbox, program.build());
            let (output, _) =
                program.env("LOADER", dispatcher).env("SCENARIO", "probe").trace_unchanged();
            let found = output.stdout.lines().filter(|line| line.starts_with("has "));
            assert_eq!(Vec::from_iter(found), ["has MFXInit", own]);
        }
    }
}

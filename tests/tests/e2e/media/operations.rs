//! What is shown of calls and asynchronous operations.

use xputrace_tests::Export;

use super::*;

fn failures(summary: &Summary) -> Vec<(&str, u64)> {
    let rows = summary["calls"].as_array().unwrap().iter();
    let rows = rows.map(|row| (row["name"].as_str().unwrap(), row["failures"].as_u64().unwrap()));
    BTreeMap::from_iter(rows.filter(|row| row.1 > 0)).into_iter().collect()
}

#[track_caller]
fn assert_printed(trace: &Trace, wanted: &[(&str, &[&str])]) {
    let calls = trace.print();
    for (name, parts) in wanted {
        let texts = Vec::from_iter(calls.iter().filter(|it| it.name == *name).map(|it| &it.text));
        let has_all = |text: &&String| parts.iter().all(|part| text.contains(part));
        assert!(texts.iter().any(has_all), "no {parts:?} in {:#?}", &texts[..texts.len().min(4)]);
    }
}

#[test]
fn arguments_give_codec_and_size_and_no_contents() {
    let sandbox = sandbox();
    let (_, trace) = scenario(&sandbox, VPL, "transcode").trace();
    assert_printed(
        &trace,
        &[
            ("MFXInit", &["MFX_IMPL_SOFTWARE", "Major=1"]),
            ("MFXVideoDECODE_Init", &["MFX_CODEC_HEVC", "Height=1088", "CropH=1080"]),
            ("MFXVideoVPP_Init", &["In={FourCC=MFX_FOURCC_NV12", "Out={FourCC=MFX_FOURCC_YUY2"]),
            (
                "MFXVideoENCODE_Init",
                &["MFX_CODEC_AVC", "TargetKbps=4000", "= MFX_WRN_INCOMPATIBLE"],
            ),
            ("MFXVideoDECODE_DecodeFrameAsync", &["DataLength=624", "CropW=1920"]),
            ("MFXVideoDECODE_DecodeFrameAsync", &["= MFX_ERR_MORE_DATA"]),
        ],
    );
    assert_eq!(failures(&trace.summary()), []);
    let contents = [*b"xprivate", *b"xxxxxxxx"].map(u64::from_le_bytes);
    let records = trace.records();
    assert!(
        records.calls.iter().all(|call| contents.iter().all(|it| !call.arguments.contains(it)))
    );
}

#[test]
fn sync_points_may_time_out_fail_be_reused_and_be_shared() {
    let sandbox = sandbox();
    for dispatcher in DISPATCHERS {
        let summary = exactly_once(&scenario(&sandbox, dispatcher, "waits").trace_unchanged());
        assert_eq!(
            table(&summary),
            [
                "1 decode HEVC 1920x1080 [1, 0, 0, 0]",
                "1 VPP YUY2 640x360 [1, 0, 0, 0]",
                "2 decode AV1 1920x1080 [8, 0, 2, 1]",
                "3 decode MPEG2 1920x1080 [1, 0, 0, 0]",
            ]
        );
        assert_eq!(
            failures(&summary),
            [
                ("MFXVideoCORE_GetHandle", 1),
                ("MFXVideoCORE_SyncOperation", 1),
                ("MFXVideoDECODE_DecodeFrameAsync", 1),
                ("MFXVideoDECODE_Init", 1)
            ]
        );
    }
}

#[test]
fn waits_through_a_surface_end_its_operation() {
    let sandbox = sandbox();
    let run = scenario(&sandbox, VPL, "own").trace_unchanged();
    let summary = exactly_once(&run);
    assert_eq!(
        table(&summary),
        [
            "1 decode HEVC 1920x1080 [2, 1, 1, 0]",
            "1 VPP YUY2 640x360 [2, 0, 1, 0]",
            "2 decode+VPP VP9 1920x1080 [1, 0, 0, 0]",
            "2 decode+VPP VP9 640x360 [1, 0, 0, 0]",
        ]
    );
    assert_eq!(failures(&summary), []);
    assert_printed(
        &run.1,
        &[
            ("MFXSetConfigFilterProperty", &["mfxImplDescription.Impl", "MFX_VARIANT_TYPE_U32"]),
            ("MFXEnumImplementations", &["= MFX_ERR_NOT_FOUND"]),
            ("MFXVideoDECODE_VPP_DecodeFrameAsync", &["CropW=1920", "CropW=640"]),
        ],
    );
}

#[test]
fn a_closed_sessions_operation_does_not_end_with_the_next_use_of_its_surface() {
    let sandbox = sandbox();
    assert_eq!(
        table(&scenario(&sandbox, VPL, "reuse").trace().1.summary()),
        ["1 decode HEVC 1920x1080 [0, 0, 1, 0]", "2 VPP YUY2 640x360 [1, 0, 0, 0]"]
    );
}

#[test]
fn a_program_that_uses_only_media_gets_sensors() {
    let sandbox = sandbox();
    for (dispatcher, name) in [(VPL, "own"), (MEDIA_SDK, "transcode")] {
        let mut program = scenario(&sandbox, dispatcher, name);
        program.env("ZE_ENABLE_ALT_DRIVERS", &xputrace_tests::product().software_driver);
        let (_, trace) = program.env("XPUTRACE_SYSMAN", "1").trace();
        assert!(trace.summary()["counters"]["energy_joules"].as_f64() > Some(0.0), "{name}");
    }
}

#[test]
fn the_operations_of_media_sdk_alone_are_followed() {
    let sandbox = sandbox();
    let summary = exactly_once(&scenario(&sandbox, MEDIA_SDK, "own").trace_unchanged());
    let names = ["VPP YUY2 640x360", "ENC AVC 1920x1080", "PAK AVC 1920x1080", "plugin"];
    assert_eq!(table(&summary), names.map(|name| format!("1 {name} [1, 0, 0, 0]")));
}

#[test]
fn an_interface_that_cannot_be_changed_is_reported() {
    let sandbox = sandbox();
    let mut program = scenario(&sandbox, VPL, "own");
    let (_, trace) = program.env("SOFTWARE_MEDIA_CONST_INTERFACE", "1").trace_unchanged();
    let summary = trace.summary_with_warnings();
    assert!(summary.warnings()[0].contains("surface's interface are missing"));
    assert_eq!(table(&summary)[0], "1 decode HEVC 1920x1080 [0, 0, 3, 0]");
}

#[test]
fn an_operation_is_drawn_from_its_submission_to_the_sync_that_saw_it_end() {
    let sandbox = sandbox();
    let (_, trace) = scenario(&sandbox, VPL, "transcode").trace();
    let export = trace.export();
    let spans = |category, name: &str| {
        let named = export.slices(category).into_iter().filter(|slice| slice["name"] == name);
        Vec::from_iter(named.map(Export::span))
    };
    let syncs = spans("api", "MFXVideoCORE_SyncOperation");
    for (name, call, count) in [
        ("decode HEVC 1920x1080", "MFXVideoDECODE_DecodeFrameAsync", 39),
        ("VPP YUY2 640x360", "MFXVideoVPP_RunFrameVPPAsync", 39),
        ("encode AVC 640x360", "MFXVideoENCODE_EncodeFrameAsync", 40),
    ] {
        let calls = spans("api", call);
        let expected = calls[1..].iter().zip(&syncs).map(|(call, sync)| (call.0, sync.1));
        assert_eq!(spans("media", name), Vec::from_iter(expected.take(count)), "{name}");
    }
    let decode = export.slices("media")[0];
    let details =
        ["codec", "width", "height", "timing"].map(|name| decode["args"][name].to_string());
    assert_eq!(details, ["\"HEVC\"", "1920", "1080", "\"bounded by the host\""]);
    let is_its_name = |event: &&serde_json::Value| {
        event["name"] == "thread_name" && event["tid"] == decode["tid"]
    };
    let track = &export.events.iter().find(is_its_name).unwrap()["args"]["name"];
    assert_eq!(track, "decode, bounded by the host: media session 1");

    let count = |phase, name| {
        export.events.iter().filter(|it| it["ph"] == phase && it["name"] == name).count()
    };
    assert_eq!([count("s", "submit"), count("f", "submit"), count("s", "wait")], [120, 120, 40]);
    assert_eq!(count("i", "decode HEVC 1920x1080"), 1);
    assert!(export.slices("device").is_empty());
    assert_eq!(trace.summary().total("device_ns"), 0);
}

#[test]
fn exports_keep_operations_unless_another_api_is_asked_for() {
    let sandbox = sandbox();
    let (_, trace) = scenario(&sandbox, VPL, "transcode").trace();
    let export = |arguments: &[&str]| {
        sandbox.xputrace().arg("export").arg(trace.path()).args(arguments).succeed()
    };
    for (api, count) in [("media", 40), ("opencl", 0)] {
        export(&["-o", "one.json", "--api", api]);
        let json = fs::read_to_string(sandbox.path().join("one.json")).unwrap();
        assert_eq!(json.matches("encode AVC 640x360").count(), count);
    }
    export(&["-o", "all.parquet"]);
    let query = "SELECT codec, width, ended_by, count(*), count(end_ns - start_ns) \
                 FROM 'all.parquet/media/*/*.parquet' WHERE operation = 'decode' GROUP BY ALL ORDER BY ALL";
    let script = "import duckdb, sys; print(duckdb.sql(sys.argv[1]).fetchall())";
    let rows = sandbox.command("python3").args(["-c", script, query]).succeed().stdout;
    assert_eq!(rows, "[('HEVC', 1920, 'chained sync', 39, 39), ('HEVC', 1920, 'no sync', 1, 0)]\n");
}

#[test]
fn operations_keep_their_times_when_their_calls_are_left_out() {
    let sandbox = sandbox();
    let mut program = scenario(&sandbox, VPL, "transcode");
    program
        .env("SOFTWARE_MEDIA_FRAME_US", "1000")
        .env("XPUTRACE_EXCLUDE_FUNCTION", "*Async,*Sync*");
    let summary = program.trace().1.summary_with_warnings();
    assert_eq!(summary.calls("MFXVideoCORE_SyncOperation"), 0);
    assert_eq!(table(&summary), TRANSCODED);
    let median = summary["media"][0]["median_ns"].as_u64().unwrap();
    assert!((2_900_000..summary.total("span_ns")).contains(&median), "{median}");
}

#[test]
fn diff_reports_a_slower_runtime() {
    let sandbox = sandbox();
    let [fast, slow] = ["0", "8000"].map(|micros| {
        scenario(&sandbox, VPL, "transcode").env("SOFTWARE_MEDIA_FRAME_US", micros).trace().1
    });
    // The runtime takes at least that long for each of a frame's three operations.
    let summary = slow.summary();
    let decode = summary.row("media", "decode HEVC 1920x1080");
    assert!(decode["median_ns"].as_u64().unwrap() > 23_000_000, "{decode}");
    assert!((0.1..42.0).contains(&decode["frames_per_second"].as_f64().unwrap()), "{decode}");
    let text = sandbox.xputrace().arg("summary").arg(slow.path()).succeed().stdout;
    assert!(text.contains("Media: 120 operations") && text.contains("1: encode AVC 640x360"));

    let diff = |old: &Trace, new: &Trace| {
        sandbox.xputrace().arg("diff").args([old.path(), new.path()]).run()
    };
    let worse = diff(&fast, &slow);
    assert_eq!(worse.status.code(), Some(1));
    let headline = "Regression: decode HEVC 1920x1080 in media session 1 is slower";
    assert!(worse.stdout.contains(headline), "{}", worse.stdout);
    for unchanged_or_better in [diff(&slow, &slow), diff(&slow, &fast)] {
        let text = unchanged_or_better.stdout;
        assert!(text.contains("time a frame") && !text.contains("in media session"), "{text}");
    }
}

#[test]
fn operations_are_left_out_by_a_pause_or_by_their_api_but_not_by_their_functions() {
    let frames = |variable, value| {
        let sandbox = sandbox();
        let summary = scenario(&sandbox, VPL, "transcode").env(variable, value).trace().1.summary();
        let rows = summary["media"].as_array().into_iter().flatten();
        Vec::from_iter(
            rows.map(|row| [&row["frames"], &row["unsynchronised"]].map(|it| it.as_u64())),
        )
    };
    let all = frames("NOTHING", "");
    let but_15 = all.iter().map(|&[done, unseen]| [done.map(|done| done - 15), unseen]);
    assert_eq!((frames("PAUSES", "1"), all.len()), (but_15.collect(), 3));
    assert_eq!(frames("XPUTRACE_EXCLUDE_FUNCTION", "MFX*"), all);
    assert!(frames("XPUTRACE_EXCLUDE_API", "media").is_empty());
}

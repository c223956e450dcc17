//! Sensors, energy, and what `diff` makes of them.

use super::*;

/// The energy for each second that was sampled, and that time.
fn watts_and_seconds(counters: &Value) -> (f64, f64) {
    let seconds = counters["sampled"][0]["covered_ns"].as_f64().unwrap() / 1e9;
    (counters["energy_joules"].as_f64().unwrap() / seconds, seconds)
}

/// Wide enough for a helper that is held up between two clocks, and far from counting twice.
#[track_caller]
fn assert_near(value: f64, expected: f64) {
    assert!((value / expected - 1.0).abs() < 0.2, "{value} is not {expected}");
}

#[test]
fn a_card_counts_once_whatever_its_domains_and_though_its_counters_wrap() {
    let tiles = ("ZE_SOFTWARE_TILES", "2");
    for (setting, watts) in [
        (("ZE_SOFTWARE_DEVICES", "2"), 100.0),
        (("ZE_SOFTWARE_CARD_POWER", "0"), 80.0),
        (("ZE_SOFTWARE_WRAP_MS", "150"), 100.0),
    ] {
        let sandbox = Sandbox::new();
        let summary = scenario(&sandbox, "work", &[SYSMAN, tiles, setting]).trace().1.summary();
        let [card] = items(&summary["counters"]["sampled"]) else { panic!("one card was used") };
        assert_near(watts_and_seconds(&summary["counters"]).0, watts);
        let levels = [
            "power",
            "compute load",
            "GPU frequency, tile 1",
            "GPU temperature",
            "throttled",
            "memory in use",
        ];
        assert_eq!(
            levels.map(|name| value(card, name).round()),
            [watts, 75.0, 1600.0, 55.0, 0.0, 0.0]
        );
        assert!(items(&card["counters"]).iter().all(|counter| counter["unread"] == 0));
    }
}

#[test]
fn processes_that_share_a_card_count_its_energy_once() {
    let sandbox = Sandbox::new();
    let mut shell = with(sandbox.command("sh"), &[SYSMAN]);
    shell
        .args(["-c", "$0 work & $0 work & $0 work; wait"])
        .arg(client("metrics").level_zero().build());
    let (_, trace) = shell.trace();
    let (watts, seconds) = watts_and_seconds(&trace.summary()["counters"]);
    assert_near(watts, 100.0);
    let powers = track(&trace.export(), "energy");
    let last = powers.iter().map(|sample| sample.0).max().unwrap() as f64 / 1e9;
    assert_eq!(trace.files().len(), 3);
    assert!(seconds < 1.5 * last, "{seconds} s of samples in {last} s");
}

#[test]
fn the_programs_own_sysman_calls_answer_as_untraced() {
    for value in ["0", "1"] {
        let sandbox = Sandbox::new();
        let (output, trace) =
            scenario(&sandbox, "work", &[SYSMAN, ("ZES_ENABLE_SYSMAN", value)]).trace_unchanged();
        assert_eq!(output.stdout.contains("sysman: 0\n"), value == "1");
        assert!(trace.summary()["counters"]["energy_joules"].as_f64() > Some(0.0));
    }
}

#[test]
fn an_opencl_program_gets_sensors_and_no_level_zero() {
    let sandbox = Sandbox::new();
    let mut program = with(sandbox.command(client("diff_habits").opencl().build()), &[SYSMAN]);
    let summary = program.arg("good").trace().1.summary();
    let card = &summary["counters"]["sampled"][0];
    assert_eq!((value(card, "power").round(), &card["is_used"]), (100.0, &false.into()));
    assert!(!summary["processes"][0]["libraries"].to_string().contains("libze"));
}

#[test]
fn diff_compares_counters_and_energy_and_blames_throttling() {
    let sandbox = Sandbox::new();
    let hot = [
        ("ZE_SOFTWARE_THROTTLE", "8"),
        ("ZE_SOFTWARE_WATTS", "300"),
        ("ZE_SOFTWARE_COMPILER", "triad nothing ns=10000000 read=16"),
    ];
    let [old, new] = [&[][..], &hot]
        .map(|more| scenario(&sandbox, "work", &[&[SYSMAN, PER_KERNEL], more].concat()).trace().1);
    let diff = |from: &xputrace_tests::Trace, to: &xputrace_tests::Trace, option| {
        sandbox.xputrace().arg("diff").args([from.path(), to.path()]).arg(option).run().stdout
    };
    let report: Value = diff(&old, &new, "--json").parse().unwrap();
    let cause = named(&named(&report["rows"], "name", "triad")["causes"], "kind", "throttling");
    assert_eq!(
        cause["text"],
        "the device was throttled for 100% of the time, by temperature: 1,600 MHz → 800 MHz"
    );
    let is_read =
        |row: &&Value| row["kernel"] == "triad" && row["counter"] == "GPU_MEMORY_BYTE_READ";
    let read = items(&report["counters"]["rows"]).iter().find(is_read).unwrap();
    assert_eq!([&read["old"]["mean"], &read["new"]["mean"]], [8.0 * ITEMS, 16.0 * ITEMS]);
    let text = diff(&old, &new, "--all");
    assert!(
        text.contains("Throttled: 1 of 1 new run") && text.contains("Energy per run: "),
        "{text}"
    );
    let back = diff(&new, &old, "--all");
    assert!(
        back.contains("Throttled: 1 of 1 old run") && !back.contains("was throttled"),
        "{back}"
    );
}

#[test]
fn diff_compares_no_energy_with_a_run_that_paused() {
    let sandbox = Sandbox::new();
    let [old, new] = ["call=1 sleep=400", "call=1 sleep=400 pause"].map(|words| {
        let mut program =
            with(sandbox.command(client("control").opencl().arg("-rdynamic").build()), &[SYSMAN]);
        program.args(["setup"].into_iter().chain(words.split(' '))).trace().1
    });
    let mut diff = sandbox.xputrace();
    let text = diff.args(["diff", "--all"]).args([old.path(), new.path()]).run().stdout;
    assert!(text.contains(": power") && !text.contains("nergy"), "{text}");
}

#[test]
fn the_energy_of_a_killed_run_is_a_lower_bound() {
    let sandbox = Sandbox::new();
    let mut program =
        with(sandbox.command(client("control").opencl().arg("-rdynamic").build()), &[SYSMAN]);
    let trace = program.args(["setup", "sleep=1000", "kill"]).prepare_trace();
    program.run();
    let text = sandbox.xputrace().arg("summary").arg(trace.path()).succeed().stdout;
    assert!(text.contains("Energy: at least") && text.contains("after the last sample"), "{text}");
}

#[test]
fn a_hung_sensor_lets_the_program_exit_and_its_energy_is_marked_as_partial() {
    let sandbox = Sandbox::new();
    // Starting takes two readings. So the first hangs at exit, and the second long before.
    let [at_exit, earlier] = [("2", "1h"), ("4", "1ms")].map(|(readings, period)| {
        let hang = ("ZE_SOFTWARE_HANG_AFTER", readings);
        let variables = [SYSMAN, hang, ("XPUTRACE_COUNTER_PERIOD", period)];
        let (output, trace) = scenario(&sandbox, "work", &variables).trace();
        // If the exit waited for the helper's own limit, the reason would be that it ended.
        assert!(output.stderr.contains("early: the driver gave no answer"), "{}", output.stderr);
        trace
    });
    let counters = [&at_exit, &earlier].map(|it| it.summary_with_warnings()["counters"].clone());
    assert_eq!(counters.each_ref().map(|it| &it["energy_unread"]), [1, 1]);
    assert_eq!(counters.each_ref().map(|it| it["energy_joules"].is_number()), [false, true]);

    let whole = scenario(&sandbox, "work", &[SYSMAN]).trace().1;
    let mut diff = sandbox.xputrace();
    let text = diff.args(["diff", "--all"]).args([whole.path(), earlier.path()]).run().stdout;
    assert!(text.contains(": power") && !text.contains("nergy"), "{text}");
}

#[test]
fn a_layer_gets_sensors_and_says_why_it_gets_no_metrics() {
    let sandbox = Sandbox::new();
    let mut record = with(sandbox.xputrace(), &[SYSMAN, BY_TIME]);
    record.args(["record", "--via", "layer"]).arg(client("metrics").level_zero().build());
    let said = record.arg("overlapping").succeed().stderr;
    assert!(said.contains("Energy: ") && said.contains("use --via preload"), "{said}");
}

//! Ranks write one trace for each run, under real launchers and under the variables of others.

use std::collections::BTreeSet;
use std::fs;

use xputrace_tests::{Invocation, Sandbox, client, product};

/// Stands in for ssh: it starts the command here, with as few variables as a login has.
const REMOTE_SHELL: &str = r#"#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
shift
exec env -i "PATH=$PATH" "HOME=$HOME" "TMPDIR=$(mktemp -d -p "$PWD/scratch")" sh -c "$*"
"#;

/// Each starts three ranks, of which two are on other hosts as far as the launcher knows.
const OPEN_MPI: &str = "mpirun.openmpi --allow-run-as-root --mca plm_rsh_agent $PWD/scratch/ssh \
    --mca oob_tcp_if_include lo --mca plm_rsh_no_tree_spawn 1 --mca rtc ^hwloc --bind-to none \
    -H localhost,second,third -n 3 -x OCL_ICD_VENDORS";
const HYDRA: &str =
    "mpirun.mpich -launcher fork -hosts first,second,third -localhost 127.0.0.1 -n 3";

fn shell<'s>(sandbox: &'s Sandbox, script: &str) -> Invocation<'s> {
    let remote = sandbox.path().join("scratch/ssh");
    fs::create_dir_all(remote.parent().unwrap()).unwrap();
    crate::common::write_script(sandbox, &remote, REMOTE_SHELL);
    let mut shell = sandbox.command("sh");
    shell.args(["-ec", script]).env("TMPDIR", sandbox.path().join("scratch"));
    let program = client("processes").opencl().arg("-rdynamic").build();
    shell.env("APP", format!("{} child", program.display()));
    shell.env("XPU", &product().command).env("LIB", &product().library);
    shell
}

fn traces(sandbox: &Sandbox) -> Vec<String> {
    sandbox.file_names().into_iter().filter(|name| name != "scratch").collect()
}

/// Returns the launch's name.
#[track_caller]
fn assert_is_one_launch(sandbox: &Sandbox, name: &str) -> String {
    let summary = sandbox.trace(name).summary();
    let [launch] = &summary["launches"].as_array().unwrap()[..] else { panic!("{name}") };
    let ranks = launch["ranks"].as_array().unwrap().iter();
    let ranks = ranks.map(|row| (row["rank"].as_u64().unwrap(), row["calls"].as_u64().unwrap()));
    assert_eq!(Vec::from_iter(ranks), [(0, 11), (1, 11), (2, 11)], "{name}");
    launch["launch"].as_str().unwrap().into()
}

fn every_way_gives_one_trace(launcher: &str, preload: &str) {
    let ways = [
        (format!("{launcher} $XPU record $NAMED -- $APP"), 1),
        (format!("$XPU record $NAMED -- {launcher} $APP"), 1),
        (format!("{launcher} {preload} $APP"), 0),
        (format!("LD_PRELOAD=$LIB {launcher} $APP"), 0),
    ];
    let mut launches = BTreeSet::new();
    for (index, (script, summaries)) in ways.iter().enumerate() {
        for is_named in [false, true] {
            let sandbox = Sandbox::new();
            let mut shell = shell(&sandbox, script);
            shell.env("XPUTRACE_OUTPUT", if is_named && index >= 2 { "named" } else { "" });
            let stderr =
                shell.env("NAMED", if is_named { "-o named" } else { "" }).succeed().stderr;
            let [name] = &traces(&sandbox)[..] else { panic!("{script}: {:?}", traces(&sandbox)) };
            assert_eq!(name == "named", is_named, "{script}");
            launches.insert(assert_is_one_launch(&sandbox, name));
            assert_eq!(stderr.matches("xputrace: ").count(), 1, "{script}: {stderr}");
            assert_eq!(stderr.matches("Host: ").count(), *summaries, "{script}: {stderr}");
            assert_eq!(stderr.matches(": 3 ranks on 1 host").count(), *summaries, "{stderr}");
        }
    }
    // A port can come round again, but not every time.
    assert!(launches.len() > 4, "{launches:?}");
}

#[test]
fn open_mpi_gives_one_trace_whichever_way_it_is_started() {
    every_way_gives_one_trace(OPEN_MPI, "-x LD_PRELOAD=$LIB -x XPUTRACE_OUTPUT");
}

#[test]
fn a_job_with_its_own_list_of_variables_runs_and_gets_them() {
    let job = "$XPU record -- mpirun.openmpi --allow-run-as-root -n 1";
    let file = "mkdir .openmpi; echo 'mca_base_env_list = OWN=kept' > .openmpi/mca-params.conf";
    for start in [
        format!("{job} --mca mca_base_env_list OWN=kept"),
        format!("OMPI_MCA_mca_base_env_list=OWN=kept {job}"),
        format!("{file}; HOME=$PWD {job}"),
    ] {
        let sandbox = Sandbox::new();
        assert_eq!(shell(&sandbox, &format!("{start} printenv OWN")).succeed().stdout, "kept\n");
    }
}

#[test]
fn hydra_gives_one_trace_whichever_way_it_is_started() {
    every_way_gives_one_trace(HYDRA, "-genv LD_PRELOAD $LIB");
}

const SLURM: &str = "SLURM_JOB_ID=77 SLURM_STEP_ID=0 SLURM_NTASKS=3 SLURM_PROCID=$rank";
const PALS: &str = "PALS_APID=f00d PALS_RANKID=$rank";

fn launch(variables: &str, command: &str) -> String {
    format!("for rank in 0 1 2; do env {variables} {command} & done; wait\n")
}

#[test]
fn steps_a_requeued_job_and_a_reused_id_get_a_trace_each() {
    for command in ["$XPU record -- $APP", "LD_PRELOAD=$LIB sh -c \"$APP; true\""] {
        let runs = ["", "SLURM_STEP_ID=1", "SLURM_RESTART_COUNT=1", ""];
        let script = runs.map(|run| launch(&format!("{SLURM} {run}"), command)).concat();
        let sandbox = Sandbox::new();
        shell(&sandbox, &script).succeed();
        let defaults = ["slurm-77.0", "slurm-77.0-2", "slurm-77.0-restart1", "slurm-77.1"];
        assert_eq!(traces(&sandbox), defaults);
        shell(&sandbox, &script).env("XPUTRACE_OUTPUT", "t").succeed();
        assert_eq!(traces(&sandbox)[4..], ["t", "t-2", "t-3", "t-4"]);
        traces(&sandbox).iter().for_each(|name| drop(assert_is_one_launch(&sandbox, name)));
        let stderr = shell(&sandbox, "$XPU export t -o t.parquet; ! $XPU export t-4 -o t.parquet")
            .succeed()
            .stderr;
        assert!(stderr.contains("holds the tables of another run"), "{stderr}");
    }
}

#[test]
fn in_the_shell_of_a_step_record_says_how_to_get_the_summary() {
    let script = format!("rank=0; env {SLURM} script -qec '$XPU record -- $APP' /dev/null");
    let stdout = shell(&Sandbox::new(), &script).succeed().stdout;
    assert!(stdout.contains("see `xputrace summary slurm-77.0`"), "{stdout}");
}

#[test]
fn the_queries_of_the_manual_agree_with_the_summary_in_duckdb() {
    let script = format!(
        "{HYDRA} $XPU record -o run1 -- sh -c '$LAUNCH $((50 + 50 * PMI_RANK)); $LAUNCH 3'
        ls run1/*.xtrace | xargs -P 6 -I FILE $XPU export FILE -o run1.parquet
        $XPU summary run1 --json > summary.json
        python3 $QUERIES DuckDB summary.json"
    );
    let sandbox = Sandbox::new();
    let mut shell = shell(&sandbox, &script);
    shell.env("QUERIES", concat!(env!("CARGO_MANIFEST_DIR"), "/integration/cluster_queries.py"));
    let stdout = shell.env("LAUNCH", client("launch").opencl().build()).succeed().stdout;
    assert_eq!(stdout.matches("DuckDB agrees").count(), 6, "{stdout}");
}

#[test]
fn launches_that_start_together_in_one_folder_are_neither_mixed_nor_split() {
    let sandbox = Sandbox::new();
    let each = |id| {
        format!("({}) &", launch(&format!("{PALS} PALS_APID={id}"), "$XPU record -o t -- $APP"))
    };
    let stderr = shell(&sandbox, &([1, 2, 3].map(each).concat() + "wait")).succeed().stderr;
    assert_eq!(traces(&sandbox), ["t", "t-2", "t-3"]);
    traces(&sandbox).iter().for_each(|name| drop(assert_is_one_launch(&sandbox, name)));
    // PALS does not tell how many ranks there are, so none knows that it is the last.
    assert_eq!(stderr.matches("see `xputrace summary t").count(), 3, "{stderr}");
    assert_eq!(stderr.lines().count(), 6, "{stderr}");
}

#[test]
fn a_rank_that_makes_no_call_leaves_the_folder_to_the_others_and_is_named() {
    let in_turn = |programs: [&str; 3]| {
        let one = |rank: usize| {
            format!("rank={rank}; env {SLURM} $XPU record -o t -- {}\n", programs[rank])
        };
        [0, 1, 2].map(one).concat()
    };
    let sandbox = Sandbox::new();
    let stderr = shell(&sandbox, &in_turn(["true"; 3])).succeed().stderr;
    assert!(crate::common::only_line(&stderr).contains("there is no trace"));
    assert_eq!(traces(&sandbox), [""; 0]);

    let stderr = shell(&sandbox, &in_turn(["true", "$APP", "true"])).succeed().stderr;
    assert!(stderr.contains("Missing ranks: 0, 2."), "{stderr}");
    let file = &sandbox.trace("t").files()[0];
    assert!(file.file_name().unwrap().to_str().unwrap().starts_with("rank1-"));
    let file = xputrace_format::TraceFile::open(file).unwrap();
    assert!(file.definitions().calendar_error.is_some());
}

//! Completions, man pages, and manners on a terminal or a pipe.

use std::fs;
use std::process::{Command, Stdio};

use super::{run, xputrace};

#[test]
fn completions_offer_commands_and_options() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("script"), run(&folder, "completions bash").stdout).unwrap();
    let complete = "source ./script; COMP_WORDS=(xputrace record --chec); COMP_CWORD=2
        _xputrace xputrace --chec record; echo ${COMPREPLY[@]}";
    let output = Command::new("bash").current_dir(&folder).args(["-c", complete]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "--checksums\n");
}

#[test]
fn each_command_in_the_help_has_a_man_page_and_no_hidden_one_does() {
    let folder = tempfile::tempdir().unwrap();
    assert!(run(&folder, "man-pages man").status.success());
    let help = String::from_utf8(run(&folder, "--help").stdout).unwrap();
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = listed.map_while(|line| line.split_whitespace().next());
    let mut expected = Vec::from_iter(
        names.filter(|name| *name != "help").map(|name| format!("xputrace-{name}.1")),
    );
    expected.push("xputrace.1".into());
    expected.sort();
    let pages = fs::read_dir(folder.path().join("man")).unwrap();
    let mut pages =
        Vec::from_iter(pages.map(|page| page.unwrap().file_name().into_string().unwrap()));
    pages.sort();
    assert_eq!(pages, expected);
}

#[test]
fn help_has_colour_only_on_a_terminal_and_without_no_color() {
    let folder = tempfile::tempdir().unwrap();
    let has_colour = |no_color: &str| {
        let line = format!("{} --help", env!("CARGO_BIN_EXE_xputrace"));
        let mut on_terminal = Command::new("script");
        on_terminal
            .args(["-qec", &line, "/dev/null"])
            .env("TERM", "xterm")
            .env("NO_COLOR", no_color);
        on_terminal.output().unwrap().stdout.contains(&0x1b)
    };
    assert_eq!([has_colour(""), has_colour("1")], [true, false]);
    assert!(!run(&folder, "--help").stdout.contains(&0x1b));
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let folder = tempfile::tempdir().unwrap();
    assert!(run(&folder, "demo --software -o trace").status.success());
    let lines = ["--help", "lib-path", "completions zsh", "summary trace", "print trace"];
    for line in lines.into_iter().chain(["summary trace --json", "diff trace trace"]) {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = xputrace(&folder);
        let cut =
            command.args(line.split(' ')).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        let whole = run(&folder, line);
        assert_eq!((cut.status, cut.stderr), (whole.status, whole.stderr), "{line}");
    }
}

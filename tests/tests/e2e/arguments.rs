//! What the trace holds of each call's arguments, and what it must not hold.

use std::fs;
use std::io::Read;

use xputrace_tests::{Invocation, Sandbox, Trace, client};

use crate::common::scenario;

fn every_kind_of_argument(sandbox: &Sandbox) -> Invocation<'_> {
    let mut command = scenario(sandbox, "arguments", "decoded");
    command.preload_tracer().preload(&client("wait_list_copier").shared().build());
    command
}

/// A star in the pattern stands for any text.
fn fits(pattern: &str, text: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('*') else {
        return pattern == text;
    };
    let Some(rest) = text.strip_prefix(head) else {
        return false;
    };
    (0..=rest.len()).any(|skipped| rest.get(skipped..).is_some_and(|rest| fits(tail, rest)))
}

#[test]
fn every_call_is_printed_once_with_the_arguments_that_the_program_passed() {
    let sandbox = Sandbox::new();
    let (output, trace) = every_kind_of_argument(&sandbox).trace();
    let calls = trace.print();
    let pairs =
        output.stdout.lines().zip(&calls).filter(|(wanted, call)| !fits(wanted, &call.text));
    let wrong = Vec::from_iter(pairs.map(|(wanted, call)| format!("{wanted}\n{}\n", call.text)));
    assert!(wrong.is_empty(), "wanted, and then found:\n{}", wrong.join("\n"));
    assert_eq!(calls.len(), output.stdout.lines().count());
    assert_eq!(trace.summary().total("calls"), calls.len() as u64);
}

/// The file as it is, every frame in it decompressed, and each call's arguments out of their columns.
fn all_bytes(trace: &Trace) -> Vec<u8> {
    const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
    let stored = fs::read(&trace.files()[0]).unwrap();
    let mut bytes = stored.clone();
    for start in (0..stored.len()).filter(|&start| stored[start..].starts_with(&ZSTD_MAGIC)) {
        let mut frame = zstd::Decoder::new(&stored[start..]).unwrap().single_frame();
        // The magic number may also turn up by chance.
        let _ = frame.read_to_end(&mut bytes);
    }
    let words = trace.records().calls.into_iter().flat_map(|call| call.arguments);
    bytes.extend(words.flat_map(u64::to_le_bytes));
    bytes
}

#[test]
fn a_trace_holds_no_buffer_contents_source_or_unrelated_variable() {
    let sandbox = Sandbox::new();
    let mut command = every_kind_of_argument(&sandbox);
    command.env("SECRET_NAME", "SECRET_VALUE").env("POCL_PUBLIC_VARIABLE", "1");
    let bytes = all_bytes(&command.trace().1);
    let text = String::from_utf8_lossy(&bytes);
    assert!(text.contains("-DPUBLIC_OPTION=1") && text.contains("POCL_PUBLIC_VARIABLE"));
    assert_eq!(text.find("SECRET").map(|at| String::from_iter(text[at..].chars().take(16))), None);
}

#[test]
fn the_hash_of_a_source_tells_it_from_another() {
    let sandbox = Sandbox::new();
    let calls = scenario(&sandbox, "arguments", "sources").trace().1.print();
    let hash = |text: &str| Some(text.split_once("<18 bytes, hash ")?.1[..16].to_owned());
    let hashes = Vec::from_iter(calls.iter().filter_map(|call| hash(&call.text)));
    assert_eq!(hashes.len(), 3, "{calls:#?}");
    assert!(hashes[0] != hashes[1] && hashes[0] == hashes[2], "{hashes:?}");
}

#[test]
fn null_and_invalid_arguments_get_the_drivers_answer_and_are_recorded() {
    let sandbox = Sandbox::new();
    let (output, trace) = scenario(&sandbox, "arguments", "refused").trace_unchanged();
    let seen_by_program = Vec::from_iter(output.stdout.lines().map(|line| {
        let (call, status) = line.rsplit_once(' ').unwrap();
        (call.split('(').next().unwrap().to_owned(), status.parse::<i32>().unwrap())
    }));
    let calls = trace.records().calls.into_iter();
    let calls = calls.map(|call| (call.name, call.status.unwrap() as i32));
    assert_eq!(Vec::from_iter(calls.filter(|(_, status)| *status != 0)), seen_by_program);

    let summary = trace.summary();
    assert_eq!(summary.total("failed_calls"), seen_by_program.len() as u64);
    assert_eq!((summary.total("device_commands"), summary.total("pending_commands")), (0, 0));
    let undecoded = trace.print().into_iter().find(|call| call.text.contains("(?)"));
    assert!(undecoded.is_none(), "{undecoded:?}");
}

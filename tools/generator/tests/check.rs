//! Runs `check` on the system's headers. It needs libclang-dev, libze-dev, opencl-c-headers,
//! libvpl-dev and libmfx-dev.

use std::process::{Command, Output};

const TABLE: &str = include_str!("../../../tracer/calls.table");

/// The start of a line, a part of that line, what replaces the part, and the complaint.
const MISTAKES: &[[&str; 4]] = &[
    ["fn clFinish(", ")) ->", "), more: u32) ->", "clFinish: the number of parameters is 2"],
    [
        "fn clCreateBuffer(",
        "size: u64",
        "size: u32",
        "clCreateBuffer: size is an integer or pointer of 4",
    ],
    ["fn clCreateKernel(", "-> handle(cl_kernel)", "-> status", "clCreateKernel: the result"],
    ["fn zesFrequencyOcSetTjMax(", "f64", "u64", "but a float of 8 bytes in the headers"],
    ["fn zeInit(", "fn", "#", "zeInit is not in the table"],
    ["struct ze_group_count_t ", "groupCountY@4", "groupCountY@8", "groupCountY's offset is 8"],
    ["struct cl_image_format ", "size 8", "size 16", "cl_image_format: the size is 16"],
    ["enum ze_result_t ", "NOT_READY = 1", "NOT_READY = 2", "ZE_RESULT_NOT_READY is 2"],
    [
        "table cl_icd_dispatch ",
        "clFlush, clFinish",
        "clFinish, clFlush",
        "is clFinish in the table, but clFlush",
    ],
    ["fn MFXLoad(", "fn", "#", "MFXLoad is not in the table"],
    ["fn MFXDoWork(", "fn", "#", "MFXDoWork is not in the table"],
    ["struct mfxFrameInfo ", "Height@38", "Height@40", "Height's offset is 40"],
    ["enum mfxStatus ", "MORE_DATA = -10", "MORE_DATA = -19", "MFX_ERR_MORE_DATA is -19"],
    ["table zeGetFenceProcAddrTable ", "zeFenceCreate, ", "", "zeGetFenceProcAddrTable: slot 0"],
];

fn check(arguments: &[&str]) -> (Output, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_xputrace-generator"));
    let output = command.arg("check").args(arguments).output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
    (output, stderr)
}

#[test]
fn the_table_agrees_with_the_system_headers() {
    let (output, stderr) = check(&[]);
    assert!(output.status.success(), "{stderr}");
    let stdout = String::from_utf8(output.stdout).unwrap();
    let compared: usize = stdout.split(' ').next().unwrap().parse().unwrap();
    assert!(compared > 400, "{stdout}");
}

#[test]
fn each_planted_mistake_is_reported() {
    let mut lines: Vec<_> = TABLE.lines().map(str::to_owned).collect();
    for [start, right, wrong, _] in MISTAKES {
        let line = lines.iter_mut().find(|line| line.starts_with(start));
        let line = line.unwrap_or_else(|| panic!("no line begins with `{start}`"));
        *line = line.replacen(right, wrong, 1);
    }
    let table = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&table, lines.join("\n")).unwrap();

    let (output, stderr) = check(&["--table", table.path().to_str().unwrap()]);
    assert!(!output.status.success());
    for [.., complaint] in MISTAKES {
        assert!(stderr.contains(complaint), "no `{complaint}` in:\n{stderr}");
    }
}

#[test]
fn broken_headers_are_an_error() {
    let include = tempfile::tempdir().unwrap();
    std::fs::create_dir(include.path().join("CL")).unwrap();
    std::fs::write(include.path().join("CL/cl_icd.h"), "#include <absent.h>\n").unwrap();

    let (output, stderr) = check(&["--opencl", include.path().to_str().unwrap()]);
    assert!(!output.status.success());
    assert!(stderr.contains("'absent.h' file not found"), "{stderr}");
}

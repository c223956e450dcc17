//! Intel's own programs, from onevpl-tools.

use super::*;

#[test]
fn vpl_inspect_lists_the_same_and_nothing_fails() {
    let sandbox = sandbox();
    let (output, trace) = command(&sandbox, "vpl-inspect").trace_unchanged();
    assert!(output.stdout.contains("xputrace software runtime"));
    let summary = trace.summary();
    assert_eq!((summary.calls("MFXLoad"), summary.calls("MFXQueryImplsDescription")), (1, 0));
    assert!(summary.calls("MFXEnumImplementations") > 1);
}

#[test]
fn the_samples_write_the_same_files_and_each_frame_is_seen() {
    let sandbox = sandbox();
    let pixels = (0..20 * 320 * 240 * 3 / 2).map(|at: u32| (at % 199) as u8);
    fs::write(sandbox.path().join("raw"), Vec::from_iter(pixels)).unwrap();
    let runs: [(&str, &str, &[&str]); 4] = [
        (
            "sample_encode h264 -sw -i raw -w 320 -h 240 -o avc",
            "avc",
            &["1 encode AVC 320x240 [20, 0, 0, 0]"],
        ),
        (
            "sample_decode h264 -sw -i avc -o decoded",
            "decoded",
            &["1 decode AVC 320x240 [20, 0, 0, 0]"],
        ),
        (
            "sample_vpp -lib sw -sw 320 -sh 240 -dw 160 -dh 120 -i raw -o scaled",
            "scaled",
            &["1 VPP NV12 160x120 [20, 0, 0, 0]"],
        ),
        (
            "sample_multi_transcode -sw -i::h264 avc -o::h265 hevc -w 160 -h 120",
            "hevc",
            &[
                "1 decode AVC 320x240 [19, 19, 1, 0]",
                "1 VPP NV12 160x120 [19, 19, 1, 0]",
                "1 encode HEVC 160x120 [20, 0, 0, 0]",
            ],
        ),
    ];
    for (line, made, rows) in runs {
        let (program, arguments) = line.split_once(' ').unwrap();
        let (mut sample, made) = (command(&sandbox, program), sandbox.path().join(made));
        sample.args(arguments.split(' ')).succeed();
        let untraced = fs::read(&made).unwrap();
        fs::remove_file(&made).unwrap();
        let summary = sample.trace().1.summary();
        assert!(!untraced.is_empty() && fs::read(&made).unwrap() == untraced, "{program}");
        assert_eq!(table(&summary), rows, "{program}");
        assert_eq!(summary.total("device_commands"), 0);
    }
}

//! Hardware that is out of reach. The sandbox stands in for the root folder.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use xputrace_tests::{Invocation, Sandbox, product};

use super::{install_driver, report};

const CARD: &str = "sys/bus/pci/devices/0000:03:00.0";

struct Model {
    class: &'static str,
    /// As `/sys` and `/dev` have its device file.
    names: [&'static str; 2],
    driver: &'static str,
}

const GPU: Model = Model {
    class: "0x030000",
    names: ["drm/renderD128", "/dev/dri/renderD128"],
    driver: "libze_intel_gpu.so.1",
};
const NPU: Model = Model {
    class: "0x120000",
    names: ["accel/accel0", "/dev/accel/accel0"],
    driver: "libze_intel_vpu.so.1",
};

fn write(sandbox: &Sandbox, file: &str, text: &str) {
    let path = sandbox.path().join(file.trim_start_matches('/'));
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

/// With no device file yet.
fn machine(model: &Model) -> Sandbox {
    let sandbox = Sandbox::new();
    for (name, text) in [
        ("vendor", "0x8086\n"),
        ("device", "0xe20b\n"),
        ("class", model.class),
        (model.names[0], ""),
    ] {
        write(&sandbox, &format!("{CARD}/{name}"), text);
    }
    symlink("../../drivers/xe", sandbox.path().join(CARD).join("driver")).unwrap();
    sandbox
}

/// Even root then has to keep to a file's mode.
fn doctor(sandbox: &Sandbox) -> Invocation<'_> {
    let mut command = sandbox.command("setpriv");
    // SAFETY: it takes no arguments.
    command.args((unsafe { libc::geteuid() } == 0).then_some("--bounding-set=-dac_override"));
    command.arg(&product().command).args([
        "doctor",
        "--json",
        "--only",
        "level-zero",
        "--timeout",
        "100",
    ]);
    command.env("XPUTRACE_TEST_ROOT", sandbox.path());
    command
}

/// With a driver that finds no device, as Intel's does when it cannot open one.
fn doctor_with_driver<'s>(sandbox: &'s Sandbox, model: &Model) -> Invocation<'s> {
    let mut command = doctor(sandbox);
    install_driver(sandbox, &mut command, model.driver);
    command.env("ZE_SOFTWARE_FAIL", "zeInit=0x78000001");
    command
}

#[test]
fn a_device_file_that_may_not_be_opened_is_named_with_its_group() {
    for model in [GPU, NPU] {
        let (sandbox, node) = (machine(&model), model.names[1]);
        write(&sandbox, node, "");
        let path = sandbox.path().join(&node[1..]);
        let group = std::os::unix::fs::MetadataExt::gid(&path.metadata().unwrap());
        write(&sandbox, "etc/group", &format!("render:x:{group}:\n"));
        // The owner's bits count for us, and the group's for whoever joins it.
        fs::set_permissions(path, Permissions::from_mode(0o060)).unwrap();
        let parts = [node, "its group is render", "sudo usermod -aG render"];
        report(&mut doctor_with_driver(&sandbox, &model))
            .assert_only_broken("no_permission", parts);

        write(&sandbox, ".dockerenv", "");
        let parts = [node, "you may not open it", &format!("--group-add {group}")];
        report(&mut doctor_with_driver(&sandbox, &model))
            .assert_only_broken("no_permission", parts);
    }
}

#[test]
fn a_container_without_the_device_is_broken_only_if_it_has_the_driver() {
    let sandbox = machine(&GPU);
    write(&sandbox, ".dockerenv", "");
    let parts = [GPU.names[1], "was not given it", "--device /dev/dri/renderD128"];
    let without_driver = report(doctor(&sandbox).software_driver());
    without_driver.assert_has("container_without_device", parts);
    assert_eq!(without_driver.broken(), [""; 0]);
    report(&mut doctor_with_driver(&sandbox, &GPU))
        .assert_only_broken("container_without_device", parts);
}

#[test]
fn a_driver_with_no_device_is_broken_only_if_its_hardware_is_there() {
    assert_eq!(report(&mut doctor_with_driver(&Sandbox::new(), &GPU)).findings().count(), 0);

    let sandbox = machine(&GPU);
    write(&sandbox, GPU.names[1], "");
    let parts = [GPU.names[1], "does not support device 0xe20b", " install "];
    report(&mut doctor_with_driver(&sandbox, &GPU))
        .assert_only_broken("unsupported_hardware", parts);

    for name in ["driver", GPU.names[0]] {
        fs::remove_file(sandbox.path().join(CARD).join(name)).unwrap();
    }
    let parts = [CARD, "no kernel driver", "modprobe"];
    report(&mut doctor_with_driver(&sandbox, &GPU)).assert_only_broken("no_kernel_driver", parts);
}

#[test]
fn a_paranoid_setting_is_a_warning_with_the_command_that_lifts_it() {
    for name in ["dev.i915.perf_stream_paranoid", "dev.xe.observation_paranoid"] {
        let sandbox = Sandbox::new();
        let setting = format!("proc/sys/{}", name.replace('.', "/"));
        write(&sandbox, &setting, "1\n");
        let found =
            report(doctor(&sandbox).software_driver().env("ZE_SOFTWARE_FORBID_METRICS", "1"));
        found.assert_has("no_metrics", ["Level Zero", name, &format!("sudo sysctl {name}=0")]);
        assert!(found.broken().is_empty() && found.0["metrics"]["failure"].is_string());

        write(&sandbox, &setting, "0\n");
        let found = report(doctor(&sandbox).software_driver());
        assert_eq!(found.0["metrics"]["groups"][0], "ComputeBasic");
        assert!(!found.0.to_string().contains("no_metrics"));
    }
}

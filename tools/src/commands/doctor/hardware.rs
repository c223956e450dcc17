//! Finds Intel's GPUs and NPUs, and what stands between them and this user.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use serde::Serialize;

use super::finding::{Finding, Search, install};
use super::stack::Stack;
use crate::probe::Kind;

const INTEL: &str = "0x8086";
const PCI_DEVICES: &str = "sys/bus/pci/devices";
const CONTAINER_MARKS: [&str; 4] =
    [".dockerenv", "run/.containerenv", ".singularity.d", "run/secrets/kubernetes.io"];

pub struct Machine {
    root: PathBuf,
    pub is_container: bool,
    pub cards: Vec<Card>,
}

#[derive(Serialize)]
pub struct Card {
    pub kind: Kind,
    pub pci_address: String,
    pub pci_id: String,
    pub kernel_driver: Option<String>,
    /// Where its device file should be.
    pub node: Option<String>,
}

impl Machine {
    pub fn new() -> Self {
        let root = PathBuf::from(std::env::var_os("XPUTRACE_TEST_ROOT").unwrap_or("/".into()));
        let is_container = CONTAINER_MARKS.iter().any(|mark| root.join(mark).exists());
        let mut machine = Self { root, is_container, cards: Vec::new() };
        let addresses = machine.names_in(PCI_DEVICES).into_iter();
        machine.cards = addresses.filter_map(|address| machine.card(address)).collect();
        machine
    }

    pub fn read(&self, file: &str) -> Option<String> {
        Some(fs::read_to_string(self.root.join(file)).ok()?.trim().to_owned())
    }

    fn names_in(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.root.join(folder)).into_iter().flatten().flatten();
        let mut names = Vec::from_iter(entries.filter_map(|it| it.file_name().into_string().ok()));
        names.sort();
        names
    }

    fn card(&self, pci_address: String) -> Option<Card> {
        let folder = format!("{PCI_DEVICES}/{pci_address}");
        let fact = |name| self.read(&format!("{folder}/{name}"));
        fact("vendor").filter(|vendor| vendor == INTEL)?;
        let (kind, class, start, nodes) = match fact("class")?.get(..4)? {
            "0x03" => (Kind::Gpu, "drm", "renderD", "dri"),
            "0x12" => (Kind::Npu, "accel", "accel", "accel"),
            _ => return None,
        };
        let driver = fs::read_link(self.root.join(&folder).join("driver")).ok();
        let mut names = self.names_in(&format!("{folder}/{class}")).into_iter();
        Some(Card {
            kind,
            pci_id: fact("device").unwrap_or_default(),
            kernel_driver: driver.and_then(|link| Some(link.file_name()?.to_str()?.to_owned())),
            node: names.find(|it| it.starts_with(start)).map(|it| format!("/dev/{nodes}/{it}")),
            pci_address,
        })
    }

    /// A card that is out of reach counts as broken only if a driver was installed for it.
    pub fn findings(&self, stacks: &[Stack]) -> Vec<Finding> {
        let mut findings = Vec::new();
        for kind in [Kind::Gpu, Kind::Npu] {
            let cards = Vec::from_iter(self.cards.iter().filter(|card| card.kind == kind));
            let lacking = Vec::from_iter(stacks.iter().filter(|it| it.unserved.contains(&kind)));
            let obstacles = Vec::from_iter(cards.iter().filter_map(|card| self.obstacle(card)));
            let reachable = (obstacles.len() < cards.len()).then(|| cards[0]);
            let is_to_blame = !lacking.is_empty() && reachable.is_none();
            findings.extend(obstacles.into_iter().map(|finding| finding.broken_if(is_to_blame)));
            if let Some(card) = reachable {
                findings.extend(lacking.iter().map(|stack| {
                    let cause = format!(
                        "its {} driver does not support device {}",
                        stack.api.name(),
                        card.pci_id
                    );
                    let fix = format!(
                        "update it, or take the legacy driver for an older GPU: {}",
                        packages(kind)
                    );
                    card.search().broken("unsupported_hardware", cause, fix)
                }));
                let drivers = stacks.iter().flat_map(|stack| &stack.drivers);
                if stacks.len() > 1 && !drivers.into_iter().any(|it| it.serves() == Some(kind)) {
                    let cause = "no OpenCL or Level Zero driver is installed for it";
                    findings
                        .push(card.search().broken("no_driver", cause, packages(kind)).lesser());
                }
            } else if cards.is_empty() && !lacking.is_empty() && self.is_container {
                let (search, folder) = match kind {
                    Kind::Npu => (Search::new("an Intel NPU", "/sys/bus/pci"), "/dev/accel"),
                    _ => (Search::new("an Intel GPU", "/sys/bus/pci"), "/dev/dri"),
                };
                let cause = "its driver is installed, but this container is shown no such hardware";
                let fix = format!("if the host has it, {}", pass(folder));
                findings.push(search.broken("container_without_device", cause, fix).lesser());
            }
        }
        findings
    }

    fn obstacle(&self, card: &Card) -> Option<Finding> {
        let Some(node) = &card.node else {
            let modules = if card.kind == Kind::Npu { "intel_vpu" } else { "-a xe i915" };
            let cause = match &card.kernel_driver {
                Some(other) => format!("its kernel driver, {other}, has made no device file"),
                None => "no kernel driver has taken it".to_owned(),
            };
            let fix = format!("sudo modprobe {modules}; `sudo dmesg` shows if firmware is missing");
            return Some(card.search().broken("no_kernel_driver", cause, fix));
        };
        let (path, search) = (self.root.join(&node[1..]), card.search());
        let error = File::options().read(true).write(true).open(&path).err()?;
        Some(match (error.kind(), path.metadata()) {
            (ErrorKind::NotFound, _) if self.is_container => search.broken(
                "container_without_device",
                "this container was not given it",
                pass(node),
            ),
            (ErrorKind::NotFound, _) => search.broken(
                "no_device_file",
                "the file is missing, as in a sandbox or a container that was not given it",
                format!("sudo udevadm trigger, or {}", pass(node)),
            ),
            (_, Ok(found)) if error.raw_os_error() == Some(libc::EACCES) => {
                let (group, mode) = (self.group_name(found.gid()), found.mode() & 0o777);
                let cause =
                    format!("you may not open it: its group is {group}, and its mode {mode:03o}");
                let fix = match self.is_container {
                    _ if mode & 0o060 != 0o060 => format!("sudo chmod g+rw {node}"),
                    true => format!("start the container with --group-add {}", found.gid()),
                    false => format!("sudo usermod -aG {group} $USER, and log in again"),
                };
                search.broken("no_permission", cause, fix)
            }
            _ => search.broken(
                "device_refused",
                format!("opening it fails, as when a container or job was not granted it: {error}"),
                format!("{}, or ask the scheduler for the device", pass(node)),
            ),
        })
    }

    fn group_name(&self, id: u32) -> String {
        let (groups, id) = (self.read("etc/group").unwrap_or_default(), id.to_string());
        let line = groups.lines().find(|line| line.split(':').nth(2) == Some(&id));
        line.and_then(|line| line.split(':').next()).unwrap_or(&id).to_owned()
    }
}

impl Card {
    pub fn title(&self) -> String {
        format!("Intel {} at {}", self.kind.name(), self.pci_address)
    }

    fn search(&self) -> Search {
        let folder = format!("/{PCI_DEVICES}/{}", self.pci_address);
        Search::new(format!("the {}", self.title()), self.node.as_ref().unwrap_or(&folder))
    }
}

fn pass(node: &str) -> String {
    format!("start the container with --device {node}")
}

fn packages(kind: Kind) -> String {
    install(match kind {
        Kind::Npu => ["intel-level-zero-npu", "intel-npu-driver"],
        _ => ["intel-opencl-icd libze-intel-gpu1", "intel-opencl intel-level-zero"],
    })
}

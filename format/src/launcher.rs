//! Learns from a cluster's launcher which rank this process belongs to, and of which launch.

use std::env;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// Slurm numbers its batch, external and interactive steps from here up.
const FIRST_SPECIAL_STEP: u32 = 0xffff_fff0;
/// Between a rank and Hydra's proxy there are only wrappers.
const MAX_ANCESTORS: usize = 16;

/// A place in a parallel job. A rank's children have it too.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rank {
    #[serde(rename = "rank")]
    pub number: u32,
    /// How many ranks were launched, if the launcher tells.
    #[serde(rename = "ranks")]
    pub size: Option<u32>,
    /// The same in all of them, and safe as a file name: `slurm-1234.0` or `mpi-89abcdef`.
    pub launch: String,
}

impl Rank {
    pub fn of_this_process() -> Option<Self> {
        // A batch system starts these as its ranks, and they look for devices through OpenCL.
        let is_daemon = || is_called(&["orted", "prted", "hydra_pmi_proxy", "hydra_bstrap_proxy"]);
        Self::from_variables(|name| env::var(name).ok(), hydra_control_port)
            .filter(|_| !is_daemon())
    }

    pub fn has_peers(&self) -> bool {
        self.size != Some(1)
    }

    /// MPI's launchers come first, since they start their own daemons through the batch system's.
    fn from_variables(
        variable: impl Fn(&str) -> Option<String>,
        hydra_port: impl FnOnce() -> Option<String>,
    ) -> Option<Self> {
        let number = |name: &str| variable(name)?.parse::<u32>().ok();
        let texts = |names: &[&str]| Vec::from_iter(names.iter().flat_map(|name| variable(name)));
        // Only a hash is kept, because Open MPI's key guards the job's network traffic.
        let hashed = |kind: &str, number, size: Option<u32>, id: Vec<String>| {
            let hash = crc32fast::hash(format!("{id:?}{size:?}").as_bytes());
            Some(Self { number, size, launch: format!("{kind}-{hash:08x}") })
        };
        if let Some(rank) = number("OMPI_COMM_WORLD_RANK") {
            let id = texts(&["PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"]);
            return hashed("mpi", rank, number("OMPI_COMM_WORLD_SIZE"), id);
        }
        if let Some(rank) = number("MPI_LOCALRANKID").and(number("PMI_RANK").or(number("PMI_ID"))) {
            let id = variable("I_MPI_HYDRA_UUID").or_else(hydra_port);
            return hashed("mpi", rank, number("PMI_SIZE"), Vec::from_iter(id));
        }
        if let Some(step) = number("SLURM_STEP_ID").filter(|&step| step < FIRST_SPECIAL_STEP)
            && let Some((job, rank)) = number("SLURM_JOB_ID").zip(number("SLURM_PROCID"))
        {
            let restart = number("SLURM_RESTART_COUNT").filter(|&count| count > 0);
            let restart = restart.map_or(String::new(), |count| format!("-restart{count}"));
            let launch = format!("slurm-{job}.{step}{restart}");
            return Some(Self { number: rank, size: number("SLURM_NTASKS"), launch });
        }
        if let Some(rank) = number("PALS_RANKID") {
            return hashed("pals", rank, number("PMI_SIZE"), texts(&["PALS_APID"]));
        }
        let rank = number("PMIX_RANK").or(number("PMI_RANK"))?;
        hashed("mpi", rank, number("PMI_SIZE"), texts(&["PMIX_NAMESPACE", "PMI_JOBID"]))
    }
}

/// Open MPI, unlike the other launchers, gives ranks on other hosts only the variables that it is
/// told to. If this process is its launcher, these settings have it pass the tracer on, so that
/// they join the run of the ranks beside it. Settings of the user's are left alone.
pub fn forwarding_variables() -> Vec<(&'static str, String)> {
    // Holds the `-x` lines of `--tune` files. The public `mca_base_env_list` would forbid `-x`.
    const VERSION_4: &str = "OMPI_MCA_mca_base_env_list_internal";
    const VERSION_5: &str = "PMIX_MCA_pmdl_ompi_include_envars";
    let is_unset = |name: &&str| env::var_os(name).is_none();
    if !is_called(&["mpirun", "mpiexec", "orterun"]) {
        return Vec::new();
    }
    let names = env::vars_os().flat_map(|(name, _)| name.into_string());
    let ours =
        Vec::from_iter(names.filter(|name| name == "LD_PRELOAD" || name.starts_with("XPUTRACE_")));
    let old = (!may_have_own_list()).then(|| (VERSION_4, ours.join(";")));
    let new = (VERSION_5, format!("OMPI_*,{}", ours.join(",")));
    old.into_iter().chain([new]).filter(|(name, _)| is_unset(name)).collect()
}

/// Open MPI 4 aborts the job if it has `mca_base_env_list` beside our list, and ours would replace
/// that of a `--tune` file. Either can be set in an argument, a variable or a file of parameters.
fn may_have_own_list() -> bool {
    let is_sign = |text: &str| {
        ["mca_base_env", "param_file"].iter().any(|name| text.contains(name))
            || ["--tune", "-tune", "--am", "-am"].contains(&text)
    };
    let variable = |name| env::var_os(name).map(PathBuf::from);
    let installed = env::current_exe().ok().and_then(|it| Some(it.parent()?.parent()?.to_owned()));
    let prefixes = [variable("OPAL_PREFIX"), installed].map(|prefix| Some(prefix?.join("etc")));
    let packaged = ["/etc", "/etc/openmpi", "/etc/openmpi-x86_64"].map(PathBuf::from);
    let folders =
        prefixes.into_iter().chain([variable("OPAL_SYSCONFDIR")]).flatten().chain(packaged);
    let names = ["openmpi-mca-params.conf", "openmpi-mca-params-override.conf"];
    let files = folders.flat_map(|folder| names.map(|name| folder.join(name)));
    let files = files.chain(variable("HOME").map(|home| home.join(".openmpi/mca-params.conf")));
    let has_sign = |bytes: Vec<u8>| {
        let is_setting = |line: &&str| !line.starts_with('#');
        let text = String::from_utf8_lossy(&bytes);
        text.lines().map(str::trim).filter(is_setting).any(|it| is_sign(it) || it.starts_with("-x"))
    };
    let mut words = env::args_os().chain(env::vars_os().map(|(name, _)| name));
    words.any(|word| is_sign(&word.to_string_lossy()))
        || files.flat_map(std::fs::read).any(has_sign)
}

fn is_called(names: &[&str]) -> bool {
    let program = PathBuf::from(env::args_os().next().unwrap_or_default());
    names.iter().any(|name| program.file_stem() == Some(name.as_ref()))
}

/// MPICH's Hydra puts no id in the environment, but tells each host's proxy where `mpiexec` listens.
fn hydra_control_port() -> Option<String> {
    let read = |pid: &str, file: &str| {
        let bytes = std::fs::read(format!("/proc/{pid}/{file}")).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    };
    let parent = |pid: &String| {
        let status = read(pid, "status")?;
        Some(status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().to_owned())
    };
    let ancestors = std::iter::successors(parent(&"self".into()), parent);
    ancestors.take(MAX_ANCESTORS).find_map(|pid| {
        let line = read(&pid, "cmdline")?;
        let words = Vec::from_iter(line.split('\0'));
        let value = |option| Some(words.windows(2).find(|pair| pair[0] == option)?[1]);
        Some(format!("{} {}", value("--control-port")?, value("--pgid")?))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEP: &str = "SLURM_JOB_ID=12 SLURM_STEP_ID=3 SLURM_PROCID=1 SLURM_NTASKS=2";

    fn rank(variables: &str) -> Option<Rank> {
        let pairs = || variables.split(' ').flat_map(|pair| pair.split_once('='));
        let variable = |name: &str| Some(pairs().rfind(|pair| pair.0 == name)?.1.to_owned());
        Rank::from_variables(variable, || variable("port"))
    }

    #[test]
    fn a_batch_script_and_an_interactive_shell_are_no_ranks() {
        assert_eq!(rank("SLURM_JOB_ID=12 SLURM_PROCID=0"), None);
        assert_eq!(rank(&format!("{STEP} SLURM_STEP_ID=4294967290")), None);
        assert_eq!(rank(&format!("{STEP} SLURM_STEP_ID=-6")), None);
    }

    #[test]
    fn the_innermost_launcher_counts_and_its_id_tells_launches_apart() {
        for (launcher, id) in [
            (format!("{STEP} OMPI_COMM_WORLD_RANK=7"), "PMIX_NAMESPACE"),
            (format!("{STEP} OMPI_COMM_WORLD_RANK=7"), "OMPI_MCA_orte_precondition_transports"),
            (format!("{STEP} MPI_LOCALRANKID=0 PMI_RANK=7"), "I_MPI_HYDRA_UUID"),
            (format!("{STEP} MPI_LOCALRANKID=0 PMI_ID=7"), "port"),
            (format!("{STEP} SLURM_PROCID=7 PALS_RANKID=7 PMI_RANK=7"), "SLURM_RESTART_COUNT"),
            (format!("{STEP} SLURM_PROCID=7"), "SLURM_STEP_ID"),
            ("PALS_RANKID=7".into(), "PALS_APID"),
            ("PMIX_RANK=7".into(), "PMIX_NAMESPACE"),
            ("PMI_RANK=7".into(), "PMI_JOBID"),
        ] {
            let [first, second] = [1, 2].map(|n| rank(&format!("{launcher} {id}={n}")).unwrap());
            assert_eq!((first.number, second.number), (7, 7), "{launcher}");
            assert_ne!(first.launch, second.launch, "{id}");
        }
    }
}

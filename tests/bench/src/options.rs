//! The command line.

use std::num::NonZeroU32;
use std::path::PathBuf;

/// Measures xputrace beside the untraced program, the floor and its peers, and prints Markdown.
///
/// Exits with 1 if something could not be measured. A missed target shows only in the tables.
#[derive(Debug, clap::Parser)]
pub struct Options {
    /// Run only the scenarios whose names contain one of these words
    pub scenarios: Vec<String>,

    /// Print the scenarios' names and exit
    #[arg(long)]
    pub list: bool,

    /// CLIntercept's launcher, the peer for OpenCL
    #[arg(long, value_name = "PATH")]
    pub cliloader: Option<PathBuf>,

    /// unitrace's launcher, the peer for Level Zero
    #[arg(long, value_name = "PATH")]
    pub unitrace: Option<PathBuf>,

    /// Use the Level Zero loader in this folder for every run; unitrace needs a recent one
    #[arg(long, value_name = "DIR")]
    pub level_zero_loader: Option<PathBuf>,

    /// How often to repeat each measurement
    #[arg(long, default_value = "5")]
    pub rounds: NonZeroU32,

    /// Length of the sustained traced run
    #[arg(long, default_value = "60")]
    pub seconds: NonZeroU32,

    /// Threads in the `threads` scenarios [default: one a core, at most 8]
    #[arg(long)]
    pub threads: Option<NonZeroU32>,

    /// Divide the numbers of calls and launches by this, for a quick trial
    #[arg(long, value_name = "FACTOR", default_value = "1")]
    pub shrink: NonZeroU32,

    /// The clpeak program
    #[arg(long, value_name = "PATH", default_value = "clpeak")]
    pub clpeak: PathBuf,

    /// clpeak's tests, such as kernel-latency,compute-sp
    #[arg(long, value_name = "NAMES", value_delimiter = ',', default_value = "all-tests")]
    pub clpeak_tests: Vec<String>,

    /// A Python that has tinygrad, dpnp and intel-opencl-rt, for `opencl-programs`
    #[arg(long, value_name = "PATH")]
    pub python: Option<PathBuf>,

    /// Where to write traces, on a real disk [default: beside this program]
    #[arg(long, value_name = "DIR")]
    pub scratch: Option<PathBuf>,

    /// Keep the compiled workloads here, and reuse them while their sources are unchanged
    #[arg(long, value_name = "DIR")]
    pub workloads: Option<PathBuf>,

    /// Use the xputrace, libtrace.so and libze_software.so beside this program as they are
    #[arg(long)]
    pub no_build: bool,

    /// Build everything and exit, so that it can be taken to another machine
    #[arg(long, requires = "workloads")]
    pub prepare: bool,
}

//! Asks drivers questions. Only a child process with a time limit loads one, so a driver that hangs
//! or crashes cannot take the command along.

mod child;
pub mod hazards;
mod inventory;
pub(crate) mod level_zero;
pub(crate) mod opencl;
pub mod roofs;
mod spirv;
pub(crate) mod symbols;

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub use crate::api::Api;
pub use child::{Failure, Probe, answer, own_command};
pub use inventory::{Device, Inventory, Kind, same_hardware};

pub const SUBCOMMAND: &str = "probe";

/// What a child does. A device is given by its index in the [`Inventory`].
#[derive(Serialize, Deserialize)]
pub enum Task {
    /// Answers with the path of the library, which must export that function.
    Open {
        library: PathBuf,
        export: String,
    },
    List(Api),
    /// Starts a Level Zero driver with no loader, and answers with its API version.
    StartAlone(PathBuf),
    Provoke(hazards::Request),
    MeasureRoofs(usize),
}

#[derive(clap::Args)]
pub struct Options {
    /// As JSON
    task: String,
}

/// The child's side.
pub fn run(options: &Options) -> Result<()> {
    match serde_json::from_str(&options.task)? {
        Task::Open { library, export } => answer(|| symbols::load_with(&library, &export)),
        Task::List(api) => answer(|| inventory::list(api)),
        Task::StartAlone(driver) => answer(|| level_zero::start_alone(&driver)),
        Task::Provoke(request) => answer(|| hazards::provoke(&request)),
        Task::MeasureRoofs(device) => answer(|| roofs::measure(device)),
    }
}

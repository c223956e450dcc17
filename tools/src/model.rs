//! What a trace says, on one clock. Everything is read chunk by chunk, so memory does not grow
//! with the number of calls or device commands.

#![forbid(unsafe_code)]

mod activity;
mod ahead;
mod allocations;
mod call_stacks;
pub mod counters;
mod device_clock;
mod device_work;
mod events;
pub mod facts;
mod hosts;
pub mod looks;
pub mod media;
mod merge;
pub mod objects;
mod omissions;
mod outlines;
mod process;
pub mod profile;
mod queue_order;
pub mod ranges;
mod selection;
pub mod spill;
pub mod timeline;
mod trace;
mod waits;
mod warnings;

pub use activity::{CallState, LatestCall};
pub use allocations::{Allocation, MemoryChanges, MemoryEvent, MemoryFunctions, MemoryReplay};
pub use call_stacks::{CallStack, Frame};
pub use device_work::{DeviceCommand, Outcome, Placement, Untimed};
pub use events::{Batch, BatchReader, HostCall, HostEvent, Lengths, Part};
pub use hosts::Clocks;
pub use omissions::Omits;
pub use process::{Process, Time, Who};
pub use selection::{Selection, contains_any};
pub use trace::{OpenFailure, Trace};

//! The harness of the end-to-end tests. It builds the product and the C clients, runs them in a
//! folder of their own, and reads the trace. Whatever goes wrong panics, and so fails the test.
//!
//! ```no_run
//! use xputrace_tests::{Sandbox, client};
//!
//! let sandbox = Sandbox::new();
//! let (output, trace) = sandbox.command(client("launch").opencl().build()).arg("3").trace();
//! assert_eq!(output.stdout, "done\n");
//! assert_eq!(trace.summary().calls("clEnqueueNDRangeKernel"), 3);
//! ```

mod client;
pub mod perfetto;
mod product;
mod records;
mod sandbox;
mod trace;

pub use client::{Client, client};
pub use product::{Product, product};
pub use records::{RecordedCall, Records};
pub use sandbox::{Invocation, Output, Running, Sandbox, wait_until};
pub use trace::{Export, PrintedCall, Summary, Trace};

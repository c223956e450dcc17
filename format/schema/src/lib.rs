//! The description of an API's calls.
//!
//! The committed call table is a list of these entries, one a line. A trace holds the lines that
//! its calls need, so a reader needs no table of its own. README.md has the grammar.
//!
//! ```
//! use xputrace_schema::{Entry, Role};
//!
//! let line = "fn clFinish(queue: handle(cl_command_queue)) -> status; cl exported wait";
//! let entry: Entry = line.parse()?;
//! assert!(matches!(&entry, Entry::Function(function) if function.role == Role::Wait));
//! assert_eq!(entry.to_string(), line);
//! # Ok::<(), xputrace_schema::SyntaxError>(())
//! ```

#![forbid(unsafe_code)]

mod cursor;
mod keyword;
mod layout;
mod model;
mod parse;
mod print;

pub use cursor::SyntaxError;
pub use layout::StypeFamily;
pub use model::*;
pub use parse::{ParseError, parse_table};

//! Adds the forms that functions had in earlier drafts of their OpenCL extensions. Each is a
//! function of its own, whose line in a trace has the plain name. `src/opencl/drafts.rs` picks one.

use xputrace_schema::{Entry, ParseError};

use crate::Table;

const UPDATE: &str = "fn clUpdateMutableCommandsKHR(command_buffer: handle(cl_command_buffer_khr), \
    mutable_config: address) -> status; cl extension other\n";

/// The table with the drafts at its end, and its text.
pub fn extend(text: &str) -> Result<(Table, String), ParseError> {
    let recording = text.lines().filter(|line| line.starts_with("fn clCommand"));
    let without_properties = recording.filter_map(|line| line.split_once("properties: address, "));
    let mut drafts = String::from(UPDATE);
    drafts.extend(without_properties.flat_map(|(before, after)| [before, after, "\n"]));

    let mut entries = xputrace_schema::parse_table(text)?;
    for mut draft in xputrace_schema::parse_table(&drafts)? {
        if let Entry::Function(function) = &mut draft {
            function.name += "_draft";
        }
        entries.push(draft);
    }
    Ok((Table { entries }, format!("{text}{drafts}")))
}

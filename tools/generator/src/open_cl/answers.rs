//! What each `clGet*Info` query gives back, from the tables of the specification.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Result, ensure};
use regex::Regex;
use xputrace_schema::{Answer, Repr, Scalar};

use crate::overrides::whole_name;

const CHAPTERS: &[&str] =
    &["api/opencl_platform_layer.asciidoc", "api/opencl_runtime_layer.asciidoc"];

/// Patterns of names, for which these answers hold whatever the tables say.
const OVERRIDES: &[(&str, &str)] = &[
    // A build log quotes the lines that it complains of.
    ("CL_PROGRAM_(SOURCE|IL|IL_KHR|BINARIES|BUILD_LOG)", "withheld"),
    ("CL_EVENT_COMMAND_EXECUTION_STATUS", "enum(i32, cl_execution_status)"),
    // Structs of equal numbers.
    ("CL_DEVICE_PCI_BUS_INFO_KHR|CL_IMAGE_FORMAT", "many(u32)"),
    // This table's second column is an input.
    ("CL_KERNEL_LOCAL_SIZE_FOR_SUB_GROUP_COUNT", "many(u64)"),
    ("CL_KERNEL_(MAX_SUB_GROUP_SIZE|SUB_GROUP_COUNT)_FOR_NDRANGE", "u64"),
    ("CL_KERNEL_(MAX|COMPILE)_NUM_SUB_GROUPS", "u64"),
    // Queries that are specified elsewhere.
    ("CL_ICDL_.*|CL_PLATFORM_ICD_SUFFIX_KHR", "text"),
    ("CL_DEVICE_.*_NV", "u32"),
    ("CL_DEVICE_SUB_GROUP_SIZES_INTEL", "many(u64)"),
    ("CL_DEVICE_(IP_VERSION|ID|NUM_.*_PER_.*|NUM_SLICES)_INTEL", "u32"),
    (
        "CL_DEVICE_.*_MEM_CAPABILITIES_INTEL",
        "flags(u64, cl_device_unified_shared_memory_capabilities_intel)",
    ),
    ("CL_MEM_ALLOC_TYPE_INTEL", "enum(u32, cl_unified_shared_memory_type_intel)"),
    ("CL_MEM_ALLOC_BASE_PTR_INTEL", "address"),
    ("CL_MEM_ALLOC_SIZE_INTEL|CL_KERNEL_SPILL_MEM_SIZE_INTEL", "u64"),
    ("CL_MEM_ALLOC_DEVICE_INTEL", "handle(cl_device_id)"),
];

#[derive(Default)]
pub struct Answers {
    overrides: Vec<(Regex, Answer)>,
    specified: HashMap<String, Answer>,
}

impl Answers {
    /// `scalar_of` describes a typedef of the headers.
    pub fn read(docs: &Path, scalar_of: impl Fn(&str) -> Option<Scalar>) -> Result<Self> {
        let mut answers = Answers::default();
        for (names, answer) in OVERRIDES {
            answers.overrides.push((whole_name(names)?, answer.parse()?));
        }
        let anchor = Regex::new(r"\{(CL_\w+)_anchor\}")?;
        let type_cell = Regex::new(r"^\s*\{(\w+)_TYPE\}(\*?)(\[?)")?;
        for chapter in CHAPTERS {
            let text = crate::read_file(&docs.join(chapter))?;
            let cells: Vec<_> = text.split('|').collect();
            for pair in cells.windows(2) {
                let Some((_, [name, star, bracket])) =
                    type_cell.captures(pair[1]).map(|c| c.extract())
                else {
                    continue;
                };
                let scalar = match (name, star) {
                    (_, "*") => Some(Scalar::Address),
                    ("size_t", _) => Some(Scalar::Number(Repr::U64)),
                    _ => scalar_of(name),
                };
                let answer = match (name, star, bracket) {
                    ("char", "", "[") => Some(Answer::Text),
                    (_, _, "[") => scalar.map(Answer::Many),
                    _ => scalar.map(Answer::One),
                };
                let Some(answer) = answer else { continue };
                // A query's table comes after that of a property with the same name.
                for query in anchor.captures_iter(pair[0]) {
                    answers.specified.insert(query[1].to_owned(), answer.clone());
                }
            }
        }
        ensure!(
            answers.get("CL_DEVICE_NAME") == Some(Answer::Text),
            "the tables of the OpenCL specification have changed their form"
        );
        Ok(answers)
    }

    pub fn get(&self, query: &str) -> Option<Answer> {
        let overridden = self.overrides.iter().find(|(names, _)| names.is_match(query));
        let overridden = overridden.map(|(_, answer)| answer);
        overridden.or_else(|| self.specified.get(query)).cloned()
    }
}

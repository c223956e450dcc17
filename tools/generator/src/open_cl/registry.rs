//! Groups OpenCL's constants by type. The headers are flat lists of macros, so this reads `cl.xml`.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result};
use roxmltree::{Document, Node};

/// Types, each with further groups or single constants that are values of it.
const ALSO_INCLUDES: &[(&str, &[&str])] = &[
    ("cl_status", &["Error codes"]),
    ("cl_execution_status", &["command execution status"]),
    (
        "cl_command_type",
        &[
            "CL_COMMAND_EGL_FENCE_SYNC_OBJECT_KHR",
            "CL_COMMAND_ACQUIRE_EGL_OBJECTS_KHR",
            "CL_COMMAND_RELEASE_EGL_OBJECTS_KHR",
        ],
    ),
    ("cl_mem_info_intel", &["cl_mem_alloc_info_intel", "CL_MEM_ALLOC_FLAGS_INTEL"]),
    ("cl_mem_properties", &["cl_external_memory_handle_type_khr"]),
    ("cl_mem_properties_intel", &["CL_MEM_FLAGS"]),
    ("cl_queue_properties", &["CL_QUEUE_PROPERTIES", "CL_QUEUE_SIZE"]),
    ("cl_queue_properties_khr", &["cl_queue_properties"]),
    (
        "cl_sampler_properties",
        &["CL_SAMPLER_NORMALIZED_COORDS", "CL_SAMPLER_ADDRESSING_MODE", "CL_SAMPLER_FILTER_MODE"],
    ),
    ("cl_semaphore_properties_khr", &["cl_external_semaphore_handle_type_khr"]),
];

type Group = Vec<(String, i64)>;

pub struct Registry {
    groups: HashMap<String, Group>,
}

impl Registry {
    pub fn read(docs: &Path) -> Result<Self> {
        let text = crate::read_file(&docs.join("xml/cl.xml"))?;
        let document = Document::parse(&text).context("cannot parse cl.xml")?;
        let elements = |tag| document.descendants().filter(move |node| node.has_tag_name(tag));
        let values: HashMap<_, _> = elements("enum").filter_map(definition).collect();
        let members = |list: Node| -> Group {
            let names = list.children().filter(|node| node.has_tag_name("enum"));
            let names = names.filter_map(|node| node.attribute("name"));
            names
                .filter(|name| !name.contains("_RESERVED"))
                .filter_map(|name| Some((name.to_owned(), *values.get(name)?)))
                .collect()
        };

        let mut groups: HashMap<String, Group> = HashMap::new();
        for list in elements("require") {
            for name in group_names(list.attribute("comment").unwrap_or_default()) {
                groups.entry(name.to_owned()).or_default().extend(members(list));
            }
        }
        for list in elements("enums") {
            let name = list.attribute("name").unwrap_or_default();
            // A list with a start is a range of numbers, shared by many types.
            let name = match list.attribute("start") {
                _ if name.starts_with("ErrorCodes") => "cl_status",
                Some(_) => continue,
                None => name,
            };
            groups.entry(name.to_owned()).or_default().extend(members(list));
        }
        for (name, parts) in ALSO_INCLUDES {
            for part in *parts {
                let constant = values.get(part).map(|value| vec![(part.to_string(), *value)]);
                let more = constant.or_else(|| groups.get(*part).cloned());
                let more = more.with_context(|| format!("cl.xml has no `{part}`"))?;
                groups.entry(name.to_string()).or_default().extend(more);
            }
        }
        groups.retain(|_, group| !group.is_empty());
        Ok(Registry { groups })
    }

    /// Names and values: the core's in the order of versions, then the extensions'.
    pub fn group(&self, typedef: &str) -> Option<&Group> {
        self.groups.get(typedef)
    }
}

/// The few constants that are defined by an expression are limits and list terminators.
fn definition<'a>(node: Node<'a, '_>) -> Option<(&'a str, i64)> {
    let value = match (node.attribute("bitpos"), node.attribute("value")) {
        (Some(bit), _) => 1i64.checked_shl(bit.parse().ok()?)?,
        (None, value) => match value?.strip_prefix("0x") {
            Some(digits) => i64::from_str_radix(digits, 16).ok()?,
            None => value?.parse().ok()?,
        },
    };
    Some((node.attribute("name")?, value))
}

/// The types that the comment of a list mentions, or else the comment itself.
fn group_names(comment: &str) -> Vec<&str> {
    let types = comment.split(' ').filter(|word| word.starts_with("cl_") && *word != "cl_uint");
    let types: Vec<_> = types.collect();
    if types.is_empty() { vec![comment] } else { types }
}

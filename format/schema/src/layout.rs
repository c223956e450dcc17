//! Facts about stored calls on which the tracer and the reader must agree.

use crate::Type;

impl Type {
    /// Whether a parameter of this type is stored, as one word, before the driver is called.
    pub fn fits_a_word(&self) -> bool {
        matches!(self, Type::Scalar(_) | Type::Pointer(..))
    }
}

/// Level Zero's core, tools and sysman each number their struct types from zero. A `pNext` chain
/// uses the numbers of the struct or function that it hangs from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StypeFamily {
    Core,
    Tools,
    Sysman,
    /// The NPU's graph extension.
    Graph,
}

impl StypeFamily {
    /// By the name of a struct or function.
    pub fn of(name: &str) -> Self {
        match name.get(..3) {
            Some("zet") => Self::Tools,
            Some("zes") => Self::Sysman,
            _ if name.starts_with("ze_graph_") || name == "zeGraphSetArgumentValue2" => Self::Graph,
            _ => Self::Core,
        }
    }
}

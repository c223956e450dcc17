//! What a set of C headers declares, as plain values.

mod parse;

use std::collections::BTreeMap;

pub use parse::parse;
use xputrace_schema::Repr;

/// Records and enums go by their tags, less the leading underscore. In these APIs that is the name
/// of their typedef.
#[derive(Default)]
pub struct Declarations {
    pub functions: BTreeMap<String, Prototype>,
    pub structs: BTreeMap<String, Layout>,
    pub enums: BTreeMap<String, Vec<Enumerator>>,
    /// Those of enums that have no name.
    pub loose_constants: Vec<Enumerator>,
    pub typedefs: BTreeMap<String, CType>,
}

#[derive(Clone)]
pub struct Prototype {
    pub params: Vec<Member>,
    pub returns: CType,
}

#[derive(Clone)]
pub struct Layout {
    pub size: u32,
    /// Each with its offset. An anonymous union is represented by its first member.
    pub fields: Vec<(u32, Member)>,
}

/// A parameter or a field.
#[derive(Clone)]
pub struct Member {
    pub name: String,
    pub ty: CType,
    /// The `///<` comment that follows it.
    pub comment: String,
}

#[derive(Clone)]
pub struct Enumerator {
    pub name: String,
    pub value: i64,
    /// The `///<` comment that follows it.
    pub comment: String,
}

#[derive(Clone, Debug)]
pub enum CType {
    Void,
    Bool,
    Char,
    Number(Repr),
    Enum(Repr, String),
    Struct {
        name: String,
        size: u32,
    },
    Pointer {
        to: Box<CType>,
        to_const: bool,
    },
    Array(Box<CType>, u32),
    Typedef(String, Box<CType>),
    /// A struct that is declared but has no members: what a handle points to.
    Opaque,
    /// The table can describe one only as bytes.
    Union {
        size: u32,
    },
    /// Functions and vectors, which the table does not describe.
    Other,
}

impl CType {
    /// This type with its outer typedefs taken off.
    pub fn resolved(&self) -> &CType {
        match self {
            CType::Typedef(_, inner) => inner.resolved(),
            _ => self,
        }
    }

    /// The names of the outer typedefs, outermost first.
    pub fn aliases(&self) -> impl Iterator<Item = &str> {
        let mut next = self;
        std::iter::from_fn(move || {
            let CType::Typedef(name, inner) = next else {
                return None;
            };
            next = inner;
            Some(name.as_str())
        })
    }

    pub fn is_alias_of(&self, name: &str) -> bool {
        self.aliases().any(|alias| alias == name)
    }

    /// A handle's innermost typedef, so that an object has one type whichever API is given it.
    pub fn handle_name(&self) -> Option<&str> {
        match self.resolved() {
            CType::Pointer { to, .. } if matches!(**to, CType::Opaque) => self.aliases().last(),
            _ => None,
        }
    }

    /// What a pointer other than a handle points to, and whether that is `const`.
    pub fn pointee(&self) -> Option<(&CType, bool)> {
        match self.resolved() {
            CType::Pointer { to, to_const } if self.handle_name().is_none() => {
                Some((to, *to_const))
            }
            _ => None,
        }
    }
}

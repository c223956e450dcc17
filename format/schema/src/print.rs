//! Writes entries as the text that `parse` reads.

use std::fmt::{Display, Formatter, Result};

use crate::keyword::Keyword;
use crate::model::*;

impl Display for Entry {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Entry::Enum(entry) => entry.fmt(f),
            Entry::Struct(entry) => entry.fmt(f),
            Entry::Function(entry) => entry.fmt(f),
            Entry::DispatchTable(entry) => entry.fmt(f),
        }
    }
}

impl Display for Enum {
    fn fmt(&self, f: &mut Formatter) -> Result {
        write!(f, "enum {} {{ {} }}", self.name, Commas(&self.constants))
    }
}

impl Display for Constant {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self.value {
            ..10 => write!(f, "{} = {}", self.name, self.value)?,
            _ => write!(f, "{} = {:#x}", self.name, self.value)?,
        }
        match &self.answer {
            None => Ok(()),
            Some(Answer::Text) => f.write_str(" -> text"),
            Some(Answer::Withheld) => f.write_str(" -> withheld"),
            Some(Answer::One(scalar)) => write!(f, " -> {scalar}"),
            Some(Answer::Many(scalar)) => write!(f, " -> many({scalar})"),
        }
    }
}

impl Display for Struct {
    fn fmt(&self, f: &mut Formatter) -> Result {
        write!(f, "struct {} size {}", self.name, self.size)?;
        if let Some(stype) = self.stype {
            write!(f, " stype {stype:#x}")?;
        }
        write!(f, " {{ {} }}", Commas(&self.fields))
    }
}

impl Display for Field {
    fn fmt(&self, f: &mut Formatter) -> Result {
        write!(f, "{}@{}: {}", self.name, self.offset, self.ty)
    }
}

impl Display for Function {
    fn fmt(&self, f: &mut Formatter) -> Result {
        write!(f, "fn {}({})", self.name, Commas(&self.params))?;
        match &self.returns {
            Returns::Nothing => {}
            Returns::Status => f.write_str(" -> status")?,
            Returns::Value(scalar) => write!(f, " -> {scalar}")?,
        }
        let (api, linkage) = (self.api.keyword(), self.linkage.keyword());
        write!(f, "; {api} {linkage} {}", self.role.keyword())
    }
}

impl Display for Param {
    fn fmt(&self, f: &mut Formatter) -> Result {
        write!(f, "{}: {}", self.name, self.ty)
    }
}

impl Display for DispatchTable {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let slots = self.slots.iter().map(|slot| slot.as_deref().unwrap_or("-"));
        write!(f, "table {} {{ {} }}", self.name, Commas(slots))
    }
}

impl Display for Scalar {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Scalar::Number(repr) => f.write_str(repr.keyword()),
            Scalar::Bool(repr) => write!(f, "bool({})", repr.keyword()),
            Scalar::Enum(repr, name) => write!(f, "enum({}, {name})", repr.keyword()),
            Scalar::Flags(repr, name) => write!(f, "flags({}, {name})", repr.keyword()),
            Scalar::Handle(name) => write!(f, "handle({name})"),
            Scalar::Address => f.write_str("address"),
        }
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Type::Scalar(scalar) => scalar.fmt(f),
            Type::Struct(name) => write!(f, "struct({name})"),
            Type::Array(element, count) => write!(f, "array({element}, {count})"),
            Type::Chars(size) => write!(f, "chars({size})"),
            Type::Bytes(size) => write!(f, "bytes({size})"),
            Type::Pointer(direction, pointee) => write!(f, "{} {pointee}", direction.keyword()),
        }
    }
}

impl Display for Pointee {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Pointee::One(ty) => ty.fmt(f),
            Pointee::Many(ty, length) => write!(f, "many({ty}, {length})"),
            Pointee::Text => f.write_str("text"),
            Pointee::SizedText(length) => write!(f, "text({length})"),
            Pointee::Properties(keys) => write!(f, "properties({keys})"),
            Pointee::KernelArgument(length) => write!(f, "argument({length})"),
            Pointee::Answer { query, capacity, size } => {
                write!(f, "answer({query}, {capacity}, {size})")
            }
            Pointee::Digest(length) => write!(f, "digest({length})"),
            Pointee::Digests { count, lengths } => match lengths {
                Some(lengths) => write!(f, "digests({count}, {lengths})"),
                None => write!(f, "digests({count})"),
            },
            Pointee::Chain => f.write_str("chain"),
            Pointee::Status => f.write_str("status"),
        }
    }
}

impl Display for Length {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Length::Fixed(count) => write!(f, "{count}"),
            Length::Value(name) => f.write_str(name),
            Length::Dimensions(name) => write!(f, "dimensions({name})"),
            Length::Updated(name) => write!(f, "updated({name})"),
            Length::Returned { capacity, count } => write!(f, "returned({capacity}, {count})"),
        }
    }
}

struct Commas<I>(I);

impl<I: Clone + IntoIterator<Item: Display>> Display for Commas<I> {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let mut separator = "";
        for item in self.0.clone() {
            write!(f, "{separator}{item}")?;
            separator = ", ";
        }
        Ok(())
    }
}

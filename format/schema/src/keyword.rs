//! The words for the model's plain enums, shared by the parser and the printer.

use crate::{Api, Direction, Linkage, Repr, Role};

pub(crate) trait Keyword: Sized {
    /// What an error says was expected.
    const EXPECTED: &'static str;

    fn keyword(self) -> &'static str;
    fn from_keyword(word: &str) -> Option<Self>;
}

macro_rules! keywords {
    ($ty:ident, $expected:literal, $($variant:ident = $word:literal),+) => {
        impl Keyword for $ty {
            const EXPECTED: &'static str = $expected;

            fn keyword(self) -> &'static str {
                match self {
                    $($ty::$variant => $word,)+
                }
            }

            fn from_keyword(word: &str) -> Option<Self> {
                match word {
                    $($word => Some($ty::$variant),)+
                    _ => None,
                }
            }
        }
    };
}

keywords! { Api, "`cl`, `ze` or `mfx`", OpenCl = "cl", LevelZero = "ze", Media = "mfx" }
keywords! { Direction, "`in` or `out`", In = "in", Out = "out" }
keywords! { Linkage, "`exported` or `extension`", Exported = "exported", Extension = "extension" }
keywords! {
    Role, "a role",
    Wait = "wait", Poll = "poll", Compile = "compile", Allocate = "allocate", Free = "free",
    Submit = "submit", Other = "other"
}
keywords! {
    Repr, "a number type such as `u32`",
    U8 = "u8", U16 = "u16", U32 = "u32", U64 = "u64",
    I8 = "i8", I16 = "i16", I32 = "i32", I64 = "i64",
    F32 = "f32", F64 = "f64"
}

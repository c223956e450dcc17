//! `level-zero-script LIBRARY FILE` makes the Level Zero calls that a script names, through a loader
//! or straight to a driver, and prints what it is told.
//!
//! A statement ends at `;` or at the end of its line: `VERB NAME... [FLAG...] [OPTION=VALUE...]`.
//! Its number, counted from 1, is the group count of a launch and gives the size of a transfer, so
//! that a test can tell the commands apart. The `match` in each module lists the verbs.

#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "every block is a call that the script asks for"
)]
#![allow(clippy::redundant_field_names, clippy::needless_update, reason = "`desc!` has one form")]

/// Calls `ze$name`, and gives its result.
macro_rules! try_ze {
    ($name:ident($($argument:expr),*)) => {
        pastey::paste! {{
            let function: [<ze_pfn $name _t>] = crate::function(concat!("ze", stringify!($name)));
            unsafe { function.unwrap()($($argument),*) }
        }}
    };
}

/// The same, for a call that must succeed.
macro_rules! ze {
    ($name:ident $arguments:tt) => {
        assert_eq!(try_ze!($name $arguments), ZE_RESULT_SUCCESS, stringify!($name))
    };
}

/// The same, for a call whose last parameter takes what it makes.
macro_rules! make {
    ($name:ident($($argument:expr),*)) => {{
        let mut made = Default::default();
        ze!($name($($argument,)* &mut made));
        made
    }};
}

/// A descriptor, whose other fields are zero.
macro_rules! desc {
    ($name:ident $(, $field:ident: $value:expr)*) => {
        pastey::paste! {
            [<ze_ $name _t>] {
                stype: [<ZE_STRUCTURE_TYPE_ $name:upper>], $($field: $value,)* ..Default::default()
            }
        }
    };
}

mod commands;
mod host;
mod objects;

use std::sync::OnceLock;

use libloading::Library;

static LIBRARY: OnceLock<Library> = OnceLock::new();

fn function<F: Copy>(name: &str) -> F {
    *unsafe { LIBRARY.get().unwrap().get(name) }.expect(name)
}

struct Statement<'t> {
    number: u32,
    words: Vec<&'t str>,
}

impl<'t> Statement<'t> {
    fn has(&self, flag: &str) -> bool {
        self.words[1..].contains(&flag)
    }

    /// `value` if it has the flag, or else zero.
    fn flag(&self, flag: &str, value: u32) -> u32 {
        if self.has(flag) { value } else { 0 }
    }

    fn option(&self, name: &str) -> Option<&'t str> {
        self.words.iter().find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
    }

    fn integer(&self, name: &str) -> Option<u64> {
        self.option(name).map(|value| value.parse().unwrap())
    }
}

fn main() {
    let [_, library, script] = &Vec::from_iter(std::env::args())[..] else {
        panic!("usage: level-zero-script LIBRARY FILE");
    };
    LIBRARY.set(unsafe { Library::new(library.as_str()) }.unwrap()).unwrap();
    let script = std::fs::read_to_string(script).unwrap();
    let mut objects = objects::Objects::new();
    let statements = script.split([';', '\n']).map(|text| Vec::from_iter(text.split_whitespace()));
    for (words, number) in statements.filter(|words| !words.is_empty()).zip(1..) {
        let statement = Statement { number, words };
        if objects.manage(&statement).is_none() {
            let result = objects.append(&statement).or_else(|| objects.on_host(&statement));
            let result = result.unwrap_or_else(|| panic!("cannot do {:?}", statement.words));
            println!("{number} {}: {result:#x}", statement.words[0]);
            assert_eq!(result != 0, statement.has("fails"), "{:?}", statement.words);
        }
    }
    objects.destroy_all();
}

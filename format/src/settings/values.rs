//! The types that settings have, and how each is written.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::Duration;

use wildmatch::WildMatch;

/// Lists the functions that the tracer knows. It is called only for a setting that names some.
pub type FunctionNames = fn() -> Vec<&'static str>;

pub trait Value: Sized {
    const PLACEHOLDER: Option<&'static str>;
    const IS_LIST: bool = false;

    /// The error says what was expected.
    fn parse(text: &OsStr, functions: FunctionNames) -> Result<Self, String>;
}

/// The name that takes the fewest edits to become `given`, in any case.
pub fn nearest<'n>(given: &str, names: impl IntoIterator<Item = &'n str>) -> Option<&'n str> {
    let given = given.to_ascii_lowercase();
    names.into_iter().min_by_key(|name| strsim::osa_distance(&given, &name.to_ascii_lowercase()))
}

fn items(text: &OsStr) -> Vec<String> {
    let text = text.to_string_lossy();
    text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(Into::into).collect()
}

/// A number and one of `units`, in the smallest of them.
fn quantity(text: &OsStr, units: &[(&str, f64)]) -> Option<u64> {
    let text = text.to_str()?.to_ascii_lowercase();
    let with = |(unit, size): &(&str, f64)| {
        Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * size)
    };
    units
        .iter()
        .find_map(with)
        .filter(|amount| (0.0..1e18).contains(amount))
        .map(|n| n.round() as u64)
}

impl Value for bool {
    const PLACEHOLDER: Option<&'static str> = None;

    fn parse(text: &OsStr, _: FunctionNames) -> Result<Self, String> {
        match &*text.to_string_lossy().to_ascii_lowercase() {
            "1" | "true" | "t" | "yes" | "y" | "on" => Ok(true),
            "0" | "false" | "f" | "no" | "n" | "off" => Ok(false),
            _ => Err("expected 1 or 0".into()),
        }
    }
}

impl Value for PathBuf {
    const PLACEHOLDER: Option<&'static str> = Some("DIR");

    fn parse(text: &OsStr, _: FunctionNames) -> Result<Self, String> {
        Ok(text.into())
    }
}

impl Value for String {
    const PLACEHOLDER: Option<&'static str> = Some("NAME");

    fn parse(text: &OsStr, _: FunctionNames) -> Result<Self, String> {
        Ok(text.to_string_lossy().into())
    }
}

impl Value for Duration {
    const PLACEHOLDER: Option<&'static str> = Some("TIME");

    fn parse(text: &OsStr, _: FunctionNames) -> Result<Self, String> {
        parse_time(text).map_err(String::from)
    }
}

/// A bare number is seconds.
pub fn parse_time(text: &OsStr) -> Result<Duration, &'static str> {
    let small = [("ns", 1.0), ("us", 1e3), ("µs", 1e3), ("ms", 1e6), ("s", 1e9)];
    let large = [("", 1e9), ("m", 60e9), ("min", 60e9), ("h", 3600e9), ("d", 86400e9)];
    let nanos = quantity(text, &[small, large].concat());
    nanos.map(Duration::from_nanos).ok_or("expected a time such as 200ms, 30s, 5m or 2h")
}

/// In bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size(pub u64);

impl Value for Size {
    const PLACEHOLDER: Option<&'static str> = Some("SIZE");

    fn parse(text: &OsStr, _: FunctionNames) -> Result<Self, String> {
        let decimal = [("m", 1e6), ("mb", 1e6), ("", 1e6), ("g", 1e9), ("gb", 1e9)];
        let binary = [("mib", f64::from(1 << 20)), ("gib", f64::from(1 << 30))];
        let bytes = quantity(text, &[&decimal[..], &binary].concat());
        let bytes = bytes.filter(|&bytes| bytes >= 1_000_000);
        bytes.map(Self).ok_or("expected a size of 1MB or more, such as 200MB or 2GB".into())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum DeviceTiming {
    #[default]
    All,
    /// Two or more.
    OneIn(u32),
    None,
}

impl Value for DeviceTiming {
    const PLACEHOLDER: Option<&'static str> = Some("all|N|none");

    fn parse(text: &OsStr, _: FunctionNames) -> Result<Self, String> {
        let text = text.to_string_lossy().to_ascii_lowercase();
        match (&*text, text.trim_start_matches("1/").parse()) {
            ("all", _) | (_, Ok(1)) => Ok(Self::All),
            ("none", _) => Ok(Self::None),
            (_, Ok(count @ 2..)) => Ok(Self::OneIn(count)),
            _ => Err("expected all, none, or a number such as 100 to time one in 100".into()),
        }
    }
}

impl<T: Value> Value for Option<T> {
    const PLACEHOLDER: Option<&'static str> = T::PLACEHOLDER;
    const IS_LIST: bool = T::IS_LIST;

    fn parse(text: &OsStr, functions: FunctionNames) -> Result<Self, String> {
        (!text.is_empty()).then(|| T::parse(text, functions)).transpose()
    }
}

impl<T: Value> Value for Vec<T> {
    const PLACEHOLDER: Option<&'static str> = T::PLACEHOLDER;
    const IS_LIST: bool = true;

    fn parse(text: &OsStr, functions: FunctionNames) -> Result<Self, String> {
        items(text).iter().map(|item| T::parse(item.as_ref(), functions)).collect()
    }
}

/// A value that is one of a few words.
pub trait Choice: Copy + 'static {
    const NAME: &'static str;
    const WORDS: &'static [(&'static str, Self)];

    fn word(self) -> &'static str
    where
        Self: PartialEq,
    {
        Self::WORDS.iter().find(|(_, choice)| *choice == self).map_or("", |(word, _)| word)
    }
}

impl<T: Choice> Value for T {
    const PLACEHOLDER: Option<&'static str> = Some(T::NAME);

    fn parse(text: &OsStr, _: FunctionNames) -> Result<Self, String> {
        let found = T::WORDS.iter().find(|(word, _)| text.eq_ignore_ascii_case(word));
        found.map(|&(_, choice)| choice).ok_or_else(|| {
            let (text, words) =
                (text.to_string_lossy(), Vec::from_iter(T::WORDS.iter().map(|(word, _)| *word)));
            let nearest = nearest(&text, words.iter().copied()).unwrap_or_default();
            format!("{text} is none of {}; the nearest is {nearest}", words.join(", "))
        })
    }
}

/// How the tracer gets into the program.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Via {
    #[default]
    Preload,
    Layer,
}

impl Choice for Via {
    const NAME: &'static str = "ROUTE";
    const WORDS: &'static [(&'static str, Self)] =
        &[("preload", Self::Preload), ("layer", Self::Layer)];
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    OpenCl,
    LevelZero,
    /// The NPU's extensions of Level Zero.
    Npu,
    /// oneVPL and Media SDK.
    Media,
}

impl Choice for Api {
    const NAME: &'static str = "API";
    const WORDS: &'static [(&'static str, Self)] = &[
        ("opencl", Self::OpenCl),
        ("level-zero", Self::LevelZero),
        ("npu", Self::Npu),
        ("media", Self::Media),
    ];
}

/// Patterns for whole names, in which `*` stands for any text and `?` for any character.
#[derive(Clone, Debug, Default)]
pub struct Globs(Vec<WildMatch>);

impl Globs {
    pub fn of(patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self(patterns.into_iter().map(|pattern| WildMatch::new(pattern.as_ref())).collect())
    }

    pub fn patterns(&self) -> Vec<String> {
        self.0.iter().map(WildMatch::pattern).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.iter().any(|glob| glob.matches(name))
    }
}

impl Value for Globs {
    const PLACEHOLDER: Option<&'static str> = Some("GLOB");
    const IS_LIST: bool = true;

    fn parse(text: &OsStr, _: FunctionNames) -> Result<Self, String> {
        Ok(Self::of(items(text)))
    }
}

/// Each must match a function that the tracer knows.
#[derive(Clone, Debug, Default)]
pub struct FunctionGlobs(pub Globs);

impl Value for FunctionGlobs {
    const PLACEHOLDER: Option<&'static str> = Globs::PLACEHOLDER;
    const IS_LIST: bool = true;

    fn parse(text: &OsStr, functions: FunctionNames) -> Result<Self, String> {
        let (globs, names) = (Globs::parse(text, functions)?, functions());
        let is_idle = |glob: &&WildMatch| !names.iter().any(|name| glob.matches(name));
        let Some(idle) = globs.0.iter().find(is_idle).map(WildMatch::pattern) else {
            return Ok(Self(globs));
        };
        // What a final star stands for is no part of the mistake.
        let length = idle.strip_suffix('*').map_or(usize::MAX, str::len);
        let stems = names.iter().map(|name| name.get(..length).unwrap_or(name));
        let nearest = nearest(idle.trim_end_matches('*'), stems).unwrap_or_default();
        let star = if idle.ends_with('*') { "*" } else { "" };
        Err(format!("no function matches {idle}; the nearest is {nearest}{star}"))
    }
}

//! Every setting of a recording, each defined once. A line `name: Type` of the table is the option
//! `--name` of `record` and `compare`, the variable `XPUTRACE_NAME`, and a field of [`Settings`].
//! Its comment is the option's help, and its type is the [`Value`] that parses it.

mod values;

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::time::Duration;

pub use values::{
    Api, Choice, DeviceTiming, FunctionGlobs, FunctionNames, Globs, Size, Value, Via, nearest,
    parse_time,
};

use crate::folder::RUN_VARIABLE;

macro_rules! settings {
    ($($(#[doc = $help:literal])+ $name:ident: $type:ty,)+) => {
        #[derive(Clone, Debug, Default)]
        pub struct Settings {
            $($(#[doc = $help])+ pub $name: $type,)+
        }

        pub const TABLE: &[Setting] = &[$(Setting {
            name: stringify!($name),
            help: concat!($($help),+),
            placeholder: <$type>::PLACEHOLDER,
            is_list: <$type>::IS_LIST,
            store: |settings, text, functions| {
                settings.$name = Value::parse(text, functions)?;
                Ok(())
            },
        },)+];
    };
}

settings! {
    /// The trace's folder [default: a new one, named after the program and the time]
    output: Option<PathBuf>,
    /// How the tracer gets into the program: preload (the default), or layer, through the loaders
    via: Via,
    /// Save the kernels' sources and binaries in the trace's folder
    dump_kernels: bool,
    /// Hash what each transfer brings to the host, so that diff finds wrong results
    checksums: bool,
    /// Time an NPU graph's layers. Each graph is then compiled twice, and held twice in memory
    npu_layers: bool,
    /// Record the ITT tasks of PyTorch, oneDNN, OpenVINO and others as ranges
    itt: bool,
    /// Record the host's call stack at each call of these functions, such as 'clEnqueue*'
    stacks: FunctionGlobs,
    /// Sample this group of hardware counters; each device takes the first of a list that it has
    metrics: Vec<String>,
    /// Measure the counters of each kernel or inference instead, which makes them run one by one
    metrics_per_kernel: bool,
    /// Sample frequency, throttling, power, temperature, memory and engine load
    sysman: bool,
    /// The time between samples [default: 10ms for metrics, 100ms for sysman]
    counter_period: Option<Duration>,
    /// Record only the calls of these APIs: opencl, level-zero, npu, media
    api: Vec<Api>,
    /// Leave out the calls of these APIs
    exclude_api: Vec<Api>,
    /// Record only the calls of these functions, such as 'clEnqueue*,clFinish'
    function: FunctionGlobs,
    /// Leave out the calls of these functions
    exclude_function: FunctionGlobs,
    /// Record only the kernels and NPU graphs of these names. Copies and calls are still recorded
    kernel: Globs,
    /// Leave out the kernels and NPU graphs of these names
    exclude_kernel: Globs,
    /// Time all device commands (the default), one in N of each kernel, or none
    device_timing: DeviceTiming,
    /// Record nothing until the program or `xputrace resume` asks for it
    start_paused: bool,
    /// Start paused, and resume after this time, such as 30s or 5m
    delay: Option<Duration>,
    /// Pause each time that recording has gone on for this long
    duration: Option<Duration>,
    /// Keep only this much time before the latest activity, as a flight recorder does
    keep_time: Option<Duration>,
    /// Keep only this much of each process's latest records, such as 200MB
    keep_size: Option<Size>,
}

/// When the run began, in nanoseconds since 1970, if a delay or duration counts from then.
pub const START_VARIABLE: &str = "XPUTRACE_RUN_START";
/// Tells `xputrace.h` where the library is, if it is not preloaded.
pub const LIBRARY_VARIABLE: &str = "XPUTRACE_LIBRARY";
/// Names the library that collects ITT's tasks.
pub const ITT_VARIABLE: &str = "INTEL_LIBITTNOTIFY64";

const PREFIX: &str = "XPUTRACE_";
/// Variables with our prefix that are not settings. A `*` ends a prefix.
const OTHER_VARIABLES: &[&str] =
    &[RUN_VARIABLE, START_VARIABLE, LIBRARY_VARIABLE, "XPUTRACE_PERFETTO_UI", "XPUTRACE_TEST_*"];

/// A line of the table.
pub struct Setting {
    pub name: &'static str,
    pub help: &'static str,
    /// Stands for the value in help. A switch has none.
    pub placeholder: Option<&'static str>,
    /// Commas part its items, and its option may be repeated.
    pub is_list: bool,
    /// The error says what was expected.
    pub store: fn(&mut Settings, &OsStr, FunctionNames) -> Result<(), String>,
}

impl Setting {
    /// Without its dashes.
    pub fn option(&self) -> String {
        self.name.replace('_', "-")
    }

    pub fn variable(&self) -> String {
        variable(self.name)
    }
}

/// The variable of a field of [`Settings`].
pub fn variable(name: &str) -> String {
    format!("{PREFIX}{}", name.to_ascii_uppercase())
}

impl Settings {
    pub fn wants_metrics(&self) -> bool {
        !self.metrics.is_empty() || self.metrics_per_kernel
    }

    pub fn admits_api(&self, api: Api) -> bool {
        (self.api.is_empty() || self.api.contains(&api)) && !self.exclude_api.contains(&api)
    }

    pub fn admits_function(&self, api: Api, name: &str) -> bool {
        let (only, not) = (&self.function.0, &self.exclude_function.0);
        self.admits_api(api) && (only.is_empty() || only.matches(name)) && !not.matches(name)
    }

    pub fn admits_kernel(&self, name: &str) -> bool {
        (self.kernel.is_empty() || self.kernel.matches_kernel(name))
            && !self.exclude_kernel.matches_kernel(name)
    }

    /// Takes our variables out of `variables`; an empty one counts as unset. Returns a sentence for
    /// each that is mistyped, which changes nothing.
    pub fn read(
        &mut self,
        variables: impl IntoIterator<Item = (OsString, OsString)>,
        functions: FunctionNames,
    ) -> Vec<String> {
        let mistake = |(name, text): (OsString, OsString)| {
            let name = name.to_str().filter(|name| name.starts_with(PREFIX) && !text.is_empty())?;
            if let Some(setting) = TABLE.iter().find(|setting| setting.variable() == name) {
                let why = (setting.store)(self, &text, functions).err()?;
                return Some(format!("{name} is not valid: {why}"));
            }
            let is_other = |other: &&str| wildmatch::WildMatch::new(other).matches(name);
            let known = Vec::from_iter(TABLE.iter().map(Setting::variable));
            let nearest = nearest(name, known.iter().map(String::as_str))?;
            let is_unknown = !OTHER_VARIABLES.iter().any(is_other);
            is_unknown.then(|| format!("{name} is not a setting; the nearest is {nearest}"))
        };
        variables.into_iter().filter_map(mistake).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> (Settings, Vec<String>) {
        let mut settings = Settings::default();
        let variables = variables.iter().map(|&(name, text)| (name.into(), text.into()));
        let mistakes = settings.read(variables, || vec!["clFinish", "clFlush", "zeInit"]);
        (settings, mistakes)
    }

    #[test]
    fn variables_fill_their_fields() {
        let (settings, mistakes) = read(&[
            ("XPUTRACE_CHECKSUMS", "Yes"),
            ("XPUTRACE_DUMP_KERNELS", "0"),
            ("XPUTRACE_VIA", ""),
            ("XPUTRACE_FUNCTION", "clF*h, zeInit"),
            ("XPUTRACE_RUN", "7"),
            ("HOME", "/"),
        ]);
        assert_eq!(mistakes, [""; 0]);
        assert!(settings.checksums && !settings.dump_kernels && settings.via == Via::Preload);
        assert!(settings.function.0.matches("clFlush") && !settings.function.0.matches("clF"));
    }

    #[test]
    fn a_mistake_is_named_with_the_nearest_valid_name_and_changes_nothing() {
        let (settings, mistakes) = read(&[
            ("XPUTRACE_CHECKSUM", "1"),
            ("XPUTRACE_API", "npu,levelzero"),
            ("XPUTRACE_FUNCTION", "zeInit,clFinsh"),
        ]);
        let endings = ["XPUTRACE_CHECKSUMS", "level-zero", "clFinish"];
        assert_eq!(mistakes.len(), endings.len());
        for (mistake, ending) in mistakes.iter().zip(endings) {
            assert!(mistake.ends_with(&format!("the nearest is {ending}")), "{mistake}");
        }
        assert!(!settings.checksums && settings.api.is_empty() && settings.function.0.is_empty());
    }
}

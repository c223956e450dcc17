//! The `ZE_SOFTWARE_*` variables.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::LazyLock;

use ze_sys::*;

use crate::{metrics, npu, os, sensors, stable_hash};

pub struct Config {
    /// The library's file name, which tells copies of the driver apart.
    pub library: String,
    pub truth: Option<PathBuf>,
    pub devices: u32,
    pub tiles: u32,
    pub clock: ClockConfig,
    pub hide_bits: bool,
    pub hide_resolution: bool,
    pub kernel_timestamps: bool,
    pub reset_keeps_stamps: bool,
    pub overlap: usize,
    pub seed: u64,
    /// Lines that every build gets, as if from another release of the compiler.
    pub compiler: String,
    pub missing: Vec<String>,
    pub faults: Vec<(String, Fault)>,
    pub api_version: ze_api_version_t,
    pub ddi_handles: bool,
    pub quarantine: usize,
    pub ring: usize,
    pub metrics: metrics::Settings,
    pub sensors: sensors::Settings,
    pub npu: Option<npu::Settings>,
    /// One message for each variable that has a bad value, and so kept its default.
    pub errors: Vec<String>,
}

#[derive(Clone, Copy)]
pub struct ClockConfig {
    pub hz: u64,
    pub start_tick: u64,
    pub drift_ppm: f64,
    pub wander_ppm: f64,
    pub wander_ms: u64,
    pub global_bits: u32,
    pub kernel_bits: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fault {
    pub result: ze_result_t,
    /// Counted from 1.
    pub from_call: u64,
}

pub fn config() -> &'static Config {
    static CONFIG: LazyLock<Config> =
        LazyLock::new(|| Config::parse(os::pin_library(), &|name| std::env::var(name).ok()));
    &CONFIG
}

impl Config {
    fn parse(library: String, lookup: &dyn Fn(&str) -> Option<String>) -> Self {
        let mut variables = Variables { lookup, errors: Vec::new() };
        // Wider than kernel stamps, so that mixing the widths shows, and minutes from their wrap.
        let start_tick = 0x3_0000_0000 + stable_hash(&library) % 0x1000_0000;
        let is_npu = variables.switch("NPU", library.contains("npu"));
        Self {
            library,
            npu: is_npu.then(|| npu::Settings {
                graph_minor: variables
                    .read("GRAPH_VERSION", "a version such as 1.8", parse_minor)
                    .map_or(18, u32::from),
                has_driver_extension: variables.switch("NPU_DRIVER_EXTENSION", false),
                refuses_profiled: variables.switch("NPU_REFUSE_PROFILED", false),
                max_graphs: variables.number("NPU_MAX_GRAPHS", 0..=1 << 20, 1 << 20) as u32,
                cache: variables.read("NPU_CACHE", "a path", |text| Some(text.into())),
            }),
            truth: variables.read("TRUTH", "a path", |text| Some(text.into())),
            devices: variables.number("DEVICES", 1..=16, 1) as u32,
            tiles: variables.number("TILES", 1..=8, 1) as u32,
            clock: ClockConfig {
                hz: variables.number("CLOCK_HZ", 1000..=10_000_000_000, 19_200_000),
                start_tick: variables.number("START_TICK", 0..=u64::MAX, start_tick),
                drift_ppm: variables.ppm("DRIFT_PPM"),
                wander_ppm: variables.ppm("WANDER_PPM"),
                wander_ms: variables.number("WANDER_MS", 1..=86_400_000, 1000),
                global_bits: variables.number("GLOBAL_BITS", 8..=64, if is_npu { 64 } else { 36 })
                    as u32,
                kernel_bits: variables.number("KERNEL_BITS", 8..=64, 32) as u32,
            },
            hide_bits: variables.switch("HIDE_BITS", false),
            hide_resolution: variables.switch("HIDE_RESOLUTION", false),
            kernel_timestamps: variables.switch("KERNEL_TIMESTAMPS", !is_npu),
            reset_keeps_stamps: variables.switch("RESET_KEEPS_STAMPS", false),
            overlap: variables.number("OVERLAP", 0..=64, 0) as usize,
            seed: variables.number("SEED", 0..=u64::MAX, 1),
            compiler: variables
                .read("COMPILER", "text", |text| Some(text.replace(';', "\n")))
                .unwrap_or_default(),
            missing: variables.list("MISSING", "function names", |name| Some(name.to_owned())),
            faults: variables.list("FAIL", "a list of FUNCTION[=RESULT][@N]", parse_fault),
            api_version: variables
                .read("API_VERSION", "a version such as 1.3", parse_version)
                .unwrap_or(ZE_API_VERSION_CURRENT),
            ddi_handles: variables.switch("DDI_HANDLES", false),
            quarantine: variables.number("QUARANTINE", 0..=1 << 24, 4096) as usize,
            ring: variables.number("RING", 1..=1 << 24, 16384) as usize,
            metrics: metrics::Settings {
                are_forbidden: variables.switch("FORBID_METRICS", false) && !is_npu,
                buffer: variables.number("METRIC_BUFFER", 1..=1 << 20, 4096),
            },
            sensors: sensors::Settings {
                watts: variables.number("WATTS", 0..=10_000, 100),
                has_card_power: variables.switch("CARD_POWER", true),
                load_percent: variables.number("LOAD", 0..=100, 75),
                throttle_reasons: variables.number("THROTTLE", 0..=0x3ff, 0) as u32,
                wrap_after_ms: variables.read("WRAP_MS", "a number", parse_number),
                hang_after: variables.read("HANG_AFTER", "a number", parse_number),
            },
            errors: variables.errors,
        }
    }

    pub fn is_missing(&self, function: &str) -> bool {
        self.missing.iter().any(|name| name == function)
    }

    pub fn fault(&self, function: &str) -> Option<Fault> {
        if self.is_missing(function) {
            return Some(Fault { result: ZE_RESULT_ERROR_UNSUPPORTED_FEATURE, from_call: 1 });
        }
        let chosen = self.faults.iter().find(|(name, _)| name == function);
        chosen.map(|&(_, fault)| fault)
    }
}

struct Variables<'a> {
    lookup: &'a dyn Fn(&str) -> Option<String>,
    errors: Vec<String>,
}

impl Variables<'_> {
    fn read<T>(
        &mut self,
        name: &str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Option<T> {
        let name = format!("ZE_SOFTWARE_{name}");
        let text = (self.lookup)(&name).filter(|text| !text.is_empty())?;
        let value = parse(&text);
        if value.is_none() {
            self.errors.push(format!("{name} is `{text}`; expected {expected}"));
        }
        value
    }

    fn number(&mut self, name: &str, range: RangeInclusive<u64>, default: u64) -> u64 {
        let expected = format!("a number from {} to {}", range.start(), range.end());
        let parse = |text: &str| parse_number(text).filter(|number| range.contains(number));
        self.read(name, &expected, parse).unwrap_or(default)
    }

    fn switch(&mut self, name: &str, default: bool) -> bool {
        self.number(name, 0..=1, default.into()) == 1
    }

    /// Bounded so that drift and wander together cannot turn the clock back.
    fn ppm(&mut self, name: &str) -> f64 {
        let parse = |text: &str| text.parse().ok().filter(|ppm: &f64| ppm.abs() <= 400_000.0);
        self.read(name, "a number from -400000 to 400000", parse).unwrap_or(0.0)
    }

    fn list<T>(&mut self, name: &str, expected: &str, parse: fn(&str) -> Option<T>) -> Vec<T> {
        let parse_all = |text: &str| text.split(',').map(|item| parse(item.trim())).collect();
        self.read(name, expected, parse_all).unwrap_or_default()
    }
}

pub fn parse_number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

fn parse_fault(text: &str) -> Option<(String, Fault)> {
    let (text, from_call) = match text.split_once('@') {
        Some((text, call)) => (text, parse_number(call)?),
        None => (text, 1),
    };
    let (name, result) = match text.split_once('=') {
        Some((name, result)) => (name, parse_number(result)?.try_into().ok()?),
        None => (text, ZE_RESULT_ERROR_UNKNOWN),
    };
    Some((name.to_owned(), Fault { result, from_call }))
}

fn parse_minor(version: &str) -> Option<u16> {
    version.strip_prefix("1.")?.parse().ok()
}

fn parse_version(text: &str) -> Option<ze_api_version_t> {
    let minor = parse_minor(text)?;
    Some(ZE_API_VERSION_1_0 + u32::from(minor)).filter(|&version| version <= ZE_API_VERSION_CURRENT)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(variable: &str, value: &str) -> Config {
        Config::parse("a.so".into(), &|name| (name == variable).then(|| value.to_owned()))
    }

    #[test]
    fn a_bad_value_is_named_with_what_was_expected() {
        assert_eq!(
            with("ZE_SOFTWARE_KERNEL_BITS", "65").errors,
            ["ZE_SOFTWARE_KERNEL_BITS is `65`; expected a number from 8 to 64"]
        );
    }

    #[test]
    fn a_fault_may_name_its_result_and_first_call() {
        let config = with("ZE_SOFTWARE_FAIL", "zeInit, zeMemFree=0x70000001@3");
        let fault = |result, from_call| Some(Fault { result, from_call });
        assert_eq!(config.fault("zeInit"), fault(ZE_RESULT_ERROR_UNKNOWN, 1));
        assert_eq!(config.fault("zeMemFree"), fault(ZE_RESULT_ERROR_DEVICE_LOST, 3));
        assert_eq!(config.fault("zeDriverGet"), None);
    }
}

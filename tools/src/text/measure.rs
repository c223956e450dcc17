//! The values of hardware counters and sensors.

use xputrace_format::counters::Kind;

use super::{bytes, duration, grouped};

/// A flag's mean is the share of time in which it was set.
pub fn measure(value: f64, unit: &str, kind: Kind) -> String {
    let number = |value: f64| match value.abs() {
        0.0 => "0".to_owned(),
        999.5.. if value > 0.0 => grouped(value.round() as u64),
        99.95.. => format!("{value:.0}"),
        9.995.. => format!("{value:.1}"),
        0.1.. => format!("{value:.2}"),
        _ => format!("{value:.2e}"),
    };
    match unit {
        _ if kind == Kind::Flag => format!("{:.0}%", 100.0 * value),
        "percent" => format!("{value:.1}%"),
        "bytes" => bytes(value.round() as u64),
        "ns" => duration(value.round() as u64),
        "" | "events" => number(value),
        _ => format!("{} {unit}", number(value)),
    }
}

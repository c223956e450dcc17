//! Numbers with their units.

use std::fmt::{self, Display, Formatter};

use xputrace_format::Work;

/// Such as `1,234,567`.
pub fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// Such as `1 call` and `2 calls`.
pub fn counted(count: u64, noun: &str) -> String {
    let ending = if count == 1 { "" } else { "s" };
    format!("{} {noun}{ending}", grouped(count))
}

/// Adds the number that tells a device from others of its name, if it has one.
pub fn numbered(text: &str, device: Option<u32>) -> String {
    device.map_or_else(|| text.into(), |number| format!("{text} (device {number})"))
}

/// To three digits, such as `12.3 µs`.
pub fn duration(nanos: u64) -> String {
    scaled(nanos, 1000.0, &["ns", "µs", "ms", "s"])
}

/// For a table's cell.
pub fn duration_or_blank(nanos: Option<u64>) -> String {
    nanos.map(duration).unwrap_or_default()
}

/// To three digits, such as `4.00 MiB`.
pub fn bytes(count: u64) -> String {
    scaled(count, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"])
}

/// To three digits, such as `1.25 GB/s`.
pub fn per_second(rate: f64, unit: &str) -> String {
    format!("{}{unit}/s", scaled(rate as u64, 1000.0, &["", "k", "M", "G", "T", "P", "E"]))
}

fn scaled(amount: u64, step: f64, units: &[&str]) -> String {
    let (mut value, mut unit) = (amount as f64, 0);
    while value.round() >= step && unit + 1 < units.len() {
        value /= step;
        unit += 1;
    }
    let decimals = match value {
        _ if unit == 0 => 0,
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$} {}", units[unit])
}

/// A launch's work items and, if known, those of a group: `1024x768/16x16`.
pub struct Shape<'a>(pub &'a Work);

impl Display for Shape<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Work { global_size, group_size, .. } = self.0;
        let last = global_size.iter().rposition(|&size| size > 1).unwrap_or(0);
        for (lead, sizes) in [("", global_size), ("/", group_size)] {
            if sizes[0] > 0 {
                write!(f, "{lead}{}", sizes[0])?;
                sizes[1..=last].iter().try_for_each(|size| write!(f, "x{size}"))?;
            }
        }
        Ok(())
    }
}

/// Such as `29.97` and `1,204`.
pub fn rate(per_second: f64) -> String {
    if per_second < 100.0 { format!("{per_second:.2}") } else { grouped(per_second.round() as u64) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_carries_into_the_next_unit() {
        let shown = [0, 999, 1_000, 9_996, 999_499, 999_500, 7_200_000_000_000].map(duration);
        let expected = ["0 ns", "999 ns", "1.00 µs", "10.0 µs", "999 µs", "1.00 ms", "7200 s"];
        assert_eq!(shown, expected);
        assert_eq!([1023, 1024].map(bytes), ["1023 B", "1.00 KiB"]);
        assert_eq!(grouped(12_003_000), "12,003,000");
    }
}

//! Spells the report as lines and tables, which the page shares.

use std::io::{self, Write};

use super::report::{Bound, Device, Kernel, Report};
use crate::text::{Escaped, duration, grouped, per_second, table};

const WIDTH: usize = 120;

pub fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    for (index, device) in report.devices.iter().enumerate() {
        writeln!(out, "{}{}", if index > 0 { "\n" } else { "" }, Escaped(&device.name))?;
        writeln!(out, "{}", Escaped(&roofs_line(device)))?;
        if !device.kernels.is_empty() {
            writeln!(out, "\n{}", table(&rows(device, |_, kernel| kernel.name.clone()), WIDTH))?;
        }
        for (index, note) in notes(device).enumerate() {
            writeln!(out, "{}{}", if index == 0 { "\n" } else { "" }, Escaped(&note))?;
        }
    }
    Ok(())
}

pub fn roofs_line(device: &Device) -> String {
    let Some(measured) = &device.roofs else {
        return format!("No roofs: {}.", device.why_no_roofs.as_deref().unwrap_or_default());
    };
    let compute = measured.roofs.operations_per_second.iter();
    let compute =
        compute.map(|(it, &roof)| format!(", {} {}", it.name(), per_second(roof, "FLOP")));
    let memory = per_second(measured.roofs.bytes_per_second, "B");
    format!("Roofs: memory {memory}{} (measured {})", String::from_iter(compute), measured.date)
}

pub fn rows(device: &Device, title: impl Fn(usize, &Kernel) -> String) -> Vec<Vec<String>> {
    let headings = [
        "Kernel",
        "Launches",
        "Time",
        "Compute",
        "Memory",
        "FLOP/byte",
        "Bound by",
        "Of the roof",
        "Counts",
    ];
    let row = |(index, kernel): (usize, &Kernel)| {
        let mut row =
            vec![title(index, kernel), grouped(kernel.launches), duration(kernel.total_ns)];
        row.extend(kernel.place.iter().flat_map(|place| {
            let precisions = Vec::from_iter(place.operations.keys().map(|it| it.name())).join(", ");
            [
                per_second(place.operations_per_second, "FLOP"),
                per_second(place.bytes_per_second, "B"),
                place.operations_per_byte.map_or("∞".into(), three_digits),
                match place.bound {
                    Bound::Memory => "memory".into(),
                    Bound::Compute => format!("compute ({precisions})"),
                },
                format!("{}%", three_digits(100.0 * place.share_of_roof)),
                place.source.into(),
            ]
        }));
        row.resize(headings.len(), String::new());
        row
    };
    let headings = headings.map(String::from).into();
    std::iter::once(headings).chain(device.kernels.iter().enumerate().map(row)).collect()
}

/// Kernels with one note share its line.
pub fn notes(device: &Device) -> impl Iterator<Item = String> {
    let mut names = std::collections::BTreeMap::<_, Vec<_>>::new();
    for kernel in &device.kernels {
        kernel.note.iter().for_each(|note| names.entry(note).or_default().push(&*kernel.name));
    }
    names.into_iter().map(|(note, names)| format!("{}: {note}.", names.join(", ")))
}

fn three_digits(number: f64) -> String {
    let decimals = if number > 0.0 { (2.0 - number.log10().floor()).clamp(0.0, 6.0) } else { 0.0 };
    format!("{number:.0$}", decimals as usize)
}

//! The tables of hardware counters and sensors.

use std::cmp::Reverse;
use std::io::{self, Write};

use itertools::Itertools;
use xputrace_format::counters::{Kind, Source};

use crate::model::counters::{Counters, Total, Totals};
use crate::text::{Escaped, counted, duration, grouped, measure, shortened, table};

const WIDTH: usize = 120;
const MAX_TABLES: usize = 8;
const KERNELS_SIDE_BY_SIDE: usize = 4;

pub fn write(out: &mut impl Write, counters: &Counters) -> io::Result<()> {
    counters.sampled.iter().take(MAX_TABLES).try_for_each(|totals| write_sampled(out, totals))?;
    let mut kernels = Vec::from_iter(&counters.kernels);
    kernels.sort_by_key(|it| (&it.device, &it.group, Reverse(it.covered_ns)));
    let alike = kernels.chunk_by(|a, b| (&a.device, &a.group) == (&b.device, &b.group));
    let tables = Vec::from_iter(alike.flat_map(|alike| alike.chunks(KERNELS_SIDE_BY_SIDE)));
    tables.iter().take(MAX_TABLES).try_for_each(|kernels| write_kernels(out, kernels))?;
    if counters.sampled.len().max(tables.len()) > MAX_TABLES {
        writeln!(out, "\nThere are more counters, which --json gives.")?;
    }
    write_energy(out, counters)
}

fn write_energy(out: &mut impl Write, counters: &Counters) -> io::Result<()> {
    let Some(joules) = counters.energy_joules else { return Ok(()) };
    let unread = counted(counters.energy_unread, "sample");
    let gaps = [
        (counters.energy_unread > 0).then(|| format!("{unread} that could not be read")),
        counters.omits_time.then(|| "the time that was paused or discarded".to_owned()),
        counters.is_cut_short.then(|| "the time after the last sample".to_owned()),
    ];
    let joules = measure(joules, "J", Kind::Amount);
    match &*gaps.into_iter().flatten().join(", and ") {
        "" => writeln!(out, "\nEnergy: {joules}, for all users of these devices."),
        gaps => writeln!(
            out,
            "\nEnergy: at least {joules}, for all users of these devices. It lacks {gaps}."
        ),
    }
}

fn shown(total: &Total, value: Option<f64>) -> String {
    value.map(|value| measure(value, &total.unit, total.kind)).unwrap_or_default()
}

fn on_tile(name: &str, totals: &Totals) -> String {
    totals.tile.map_or(name.into(), |tile| format!("{name}, tile {tile}"))
}

fn write_sampled(out: &mut impl Write, totals: &Totals) -> io::Result<()> {
    let group = if totals.source == Source::Sysman { "Sensors" } else { &totals.group };
    let address = totals.pci_address.iter().map(|address| format!(" at {address}"));
    let mut title = format!("{group} of {}", on_tile(&totals.device, totals));
    title
        .extend(address.chain((!totals.is_used).then(|| ", which the program did not use".into())));
    let (samples, covered) = (counted(totals.samples, "sample"), duration(totals.covered_ns));
    writeln!(out, "\n{}: {samples} over {covered}", Escaped(&title))?;
    let mut rows =
        vec![["Counter", "Total", "Mean", "Min", "Max", "Unread"].map(String::from).into()];
    for total in totals.counters.iter().filter(|it| it.value.is_some() || it.unread > 0) {
        let of = |kinds: &[Kind], value: Option<f64>| {
            shown(total, value.filter(|_| kinds.contains(&total.kind)))
        };
        rows.push(vec![
            total.name.clone(),
            of(&[Kind::Amount], total.value),
            of(&[Kind::Level, Kind::Flag], total.value),
            of(&[Kind::Level], total.min),
            of(&[Kind::Level], total.max),
            if total.unread > 0 { grouped(total.unread) } else { String::new() },
        ]);
    }
    writeln!(out, "\n{}", table(&rows, WIDTH))
}

fn write_kernels(out: &mut impl Write, kernels: &[&Totals]) -> io::Result<()> {
    let first = kernels[0];
    writeln!(out, "\n{} of {}, for one launch", Escaped(&first.group), Escaped(&first.device))?;
    let row = |name: &str, cell: &dyn Fn(&Totals) -> String| {
        Vec::from_iter([name.into()].into_iter().chain(kernels.iter().map(|it| cell(it))))
    };
    let mut rows = vec![
        row("Counter", &|it| shortened(&on_tile(it.kernel.as_deref().unwrap_or_default(), it), 20)),
        row("launches measured", &|it| {
            format!("{} of {}", grouped(it.samples), grouped(it.launches))
        }),
    ];
    for (place, total) in first.counters.iter().enumerate() {
        let value = |totals: &Totals| totals.typical(totals.counters.get(place)?);
        if kernels.iter().any(|it| value(it).is_some()) {
            rows.push(row(&total.name, &|it| shown(total, value(it))));
        }
    }
    writeln!(out, "\n{}", table(&rows, WIDTH))
}

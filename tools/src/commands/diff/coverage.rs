//! What can be compared of recordings that left something out on purpose.

use itertools::Itertools;
use serde::Serialize;

use super::rows::Row;
use super::side::{NAMES, Side, Sides};
use crate::model::Omits;
use crate::text::duration;

#[derive(Clone, Copy, Serialize)]
pub struct Coverage {
    /// The sides recorded the same calls, all through their runs. If not, only medians say anything.
    pub same_calls: bool,
    /// The same for device commands, whether timed or only counted.
    pub same_commands: bool,
    /// Of either side.
    #[serde(skip)]
    pub omits: Omits,
}

impl Coverage {
    pub fn of(sides: &Sides) -> Self {
        let processes = || sides.iter().flat_map(Side::processes);
        let omits = Omits::of(processes());
        let agree_apart_from = |ending: &str| {
            let all = processes().map(|process| {
                let filters = process.definitions().selection.filters.iter();
                Vec::from_iter(filters.filter(|(option, _)| !option.ends_with(ending)))
            });
            !omits.time && { all }.all_equal()
        };
        let (same_calls, same_commands) =
            (agree_apart_from("kernel"), agree_apart_from("function"));
        Self { same_calls, same_commands, omits }
    }

    /// What each side left out, and what follows from that.
    pub fn describe(self, sides: &Sides, one_sided: &[Row]) -> Vec<String> {
        let mut lines = Vec::new();
        for (name, side) in NAMES.iter().zip(sides) {
            let omissions = side.first().trace.omissions();
            let others = side.runs[1..].iter().map(|run| run.trace.omissions());
            let some = std::iter::once(omissions).chain(others).find(|it| !it.is_empty());
            lines.extend(some.map(|notes| format!("Partial, {name}: {}.", notes.join(". "))));
        }
        let left_out = [
            (!self.same_calls, "wall time, failures, and the order and totals of calls"),
            (!self.same_commands, "results, and the totals of device work"),
            (self.omits.calls, "memory"),
            (self.omits.anything(), "the parts of wall time"),
        ];
        let left_out = left_out.iter().filter(|(is, _)| *is).map(|(_, what)| what).join("; ");
        lines.extend((!left_out.is_empty()).then(|| format!("Not compared: {left_out}.")));
        lines.extend(one_sided.split_first().map(|(largest, others)| {
            let (title, time) = (largest.title(), duration(largest.effect_ns.unsigned_abs()));
            let more = (!others.is_empty()).then(|| format!(", and {} more", others.len()));
            format!("Timed on one side only: {title}, for {time}{}.", String::from_iter(more))
        }));
        lines
    }
}

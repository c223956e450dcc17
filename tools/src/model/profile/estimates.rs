//! How long the commands took that were counted and not timed.

use std::collections::BTreeMap;

use serde::Serialize;
use xputrace_format::Work;

use super::{Commands, Identity, Series};
use crate::model::{Lengths, Untimed};

/// Of the timed commands and the unsampled ones together. Only the time is uncertain.
#[derive(Clone, Copy, Serialize)]
pub struct Estimate {
    pub count: u64,
    pub total_ns: u64,
    pub bytes: u64,
    /// Those that `total_ns` lacks, since none of about their size was timed.
    pub unestimated: u64,
}

impl Commands {
    pub fn unsampled(&self) -> u64 {
        self.untimed.get(&Untimed::NotSampled).copied().unwrap_or(0)
    }

    /// `None` if all were timed, or none.
    pub fn estimate(&self) -> Option<Estimate> {
        let timed = self.series.lengths;
        (self.unsampled() > 0 && timed.count > 0).then(|| Estimate {
            count: timed.count.saturating_add(self.unsampled()),
            total_ns: timed.total.saturating_add(self.unsampled_nanos),
            bytes: self.bytes.saturating_add(self.unsampled_bytes),
            unestimated: self.unestimated,
        })
    }
}

/// A group's commands by their size, in classes of half an octave.
#[derive(Clone, Default)]
pub struct BySize(BTreeMap<u16, Class>);

#[derive(Clone, Copy, Default)]
struct Class {
    /// Without each kernel's first launch, which is always timed and often slow.
    warm: Lengths,
    unsampled: u64,
}

impl BySize {
    pub(super) fn add_warm(&mut self, work: Work, nanos: u64) {
        self.class(work).warm.add(Lengths::one(nanos));
    }

    pub(super) fn add_unsampled(&mut self, work: Work) {
        self.class(work).unsampled += 1;
    }

    fn class(&mut self, work: Work) -> &mut Class {
        let factors = work.global_size.into_iter().chain([work.bytes]);
        let size: f64 = factors.map(|factor| factor.max(1) as f64).product();
        self.0.entry((2.0 * size.log2()) as u16).or_default()
    }
}

/// Each gets the mean of the later timed ones of its shape, or else of its name and about its size.
/// A first launch stands for others only where nothing else does.
pub(super) fn add(all: &mut BTreeMap<Identity, Commands>) {
    let mut by_name = BTreeMap::<_, BTreeMap<u16, Lengths>>::new();
    for (identity, commands) in all.iter().filter(|(_, it)| !it.by_size.0.is_empty()) {
        let classes = by_name.entry(identity.name.clone()).or_default();
        for (&size, class) in &commands.by_size.0 {
            classes.entry(size).or_default().add(class.warm);
        }
    }
    for (identity, commands) in all.iter_mut().filter(|(_, it)| it.unsampled() > 0) {
        let Series { lengths, firsts, .. } = &commands.series;
        let first_nanos = firsts.iter().fold(0, |sum: u64, &nanos| sum.saturating_add(nanos));
        let later = mean(
            lengths.total.saturating_sub(first_nanos),
            lengths.count.saturating_sub(firsts.len() as u64),
        );
        // Shapes beyond the limit share a group, whatever their size.
        let own = |mean: Option<f64>| mean.filter(|_| identity.work.is_some());
        let (mut nanos, mut estimated) = (0.0, 0);
        for (&size, class) in &commands.by_size.0 {
            let near = |reach: u16| {
                let (classes, mut sum) = (by_name.get(&identity.name)?, Lengths::default());
                let sizes = size.saturating_sub(reach)..=size + reach;
                classes.range(sizes).for_each(|(_, warm)| sum.add(*warm));
                mean(sum.total, sum.count)
            };
            let each = own(later).or_else(|| near(0)).or_else(|| near(1));
            if let Some(each) = each.or(own(mean(lengths.total, lengths.count))) {
                (nanos, estimated) =
                    (nanos + each * class.unsampled as f64, estimated + class.unsampled);
            }
        }
        (commands.unsampled_nanos, commands.unestimated) =
            (nanos as u64, commands.unsampled() - estimated);
    }
}

fn mean(total: u64, count: u64) -> Option<f64> {
    (count > 0).then(|| total as f64 / count as f64)
}

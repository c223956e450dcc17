//! Finds the sequence of graphs that a program repeats, such as a language model's for each token.

use std::ops::Range;

use serde::Serialize;

use super::{Inference, percentile};
use crate::model::Process;

const MAX_GRAPHS_IN_STEP: usize = 1024;
const MIN_REPEATS: usize = 4;
/// The sequence is looked for among this many inferences, and then matched in all.
const SEARCHED: usize = 1 << 16;

#[derive(Serialize)]
pub struct Steps<'t> {
    #[serde(flatten)]
    pub process: crate::model::Who,
    /// The graphs of one step.
    pub sequence: Vec<&'t str>,
    pub count: u64,
    /// How many inferences come before the first step, as a prefill does.
    pub lead_in: u64,
    /// From the first submission of any graph to that of the first step, and to that step's end.
    pub lead_in_ns: u64,
    pub first_step_ns: u64,
    /// From the end of a step to that of the next, where no other inference is between them.
    pub latencies_ns: Vec<u64>,
    pub p50_ns: Option<u64>,
    pub p99_ns: Option<u64>,
    pub steps_per_second: Option<f64>,
    /// Some steps end when the host saw them end, which may have been later than they did.
    pub is_host_bounded: bool,
}

impl<'t> Steps<'t> {
    /// `inferences` are in the order of submission.
    pub(super) fn find(process: &'t Process, inferences: &[Inference]) -> Option<Self> {
        let labels = Vec::from_iter(inferences.iter().map(|inference| inference.label));
        let sequence = repeated(&labels).filter(|_| process.has_times())?;
        let steps = occurrences(&labels, sequence);
        let end = |step: &Range<usize>| {
            let mut ends = inferences[step.clone()].iter().map(|inference| inference.end);
            ends.try_fold(inferences[step.start].submitted, |latest, end| Some(latest.max(end?)))
        };
        let neighbours = steps.windows(2).filter(|pair| pair[0].end == pair[1].start);
        let latencies_ns = Vec::from_iter(
            neighbours.filter_map(|pair| Some(end(&pair[1])?.since(end(&pair[0])?))),
        );
        let mut sorted = latencies_ns.clone();
        sorted.sort_unstable();
        let seconds = sorted.iter().map(|&nanos| nanos as f64 / 1e9).sum::<f64>();
        let (first, began) = (steps.first()?, inferences[0].submitted);
        Some(Self {
            process: process.who(),
            sequence: sequence.iter().map(|&label| process.label(label).0).collect(),
            count: steps.len() as u64,
            lead_in: first.start as u64,
            lead_in_ns: inferences[first.start].submitted.since(began),
            first_step_ns: end(first)?.since(began),
            p50_ns: percentile(&sorted, 50),
            p99_ns: percentile(&sorted, 99),
            steps_per_second: (seconds > 0.0).then(|| sorted.len() as f64 / seconds),
            latencies_ns,
            is_host_bounded: steps
                .iter()
                .any(|step| inferences[step.clone()].iter().any(|run| run.is_bounded)),
        })
    }
}

/// The shortest sequence whose unbroken repeats cover the most.
fn repeated<T: PartialEq>(all: &[T]) -> Option<&[T]> {
    let items = &all[..all.len().min(SEARCHED)];
    let (mut best, mut best_period) = (0..0, 0);
    for period in 1..=MAX_GRAPHS_IN_STEP.min(items.len() / MIN_REPEATS) {
        let mut start = 0;
        for at in period..=items.len() {
            if items.get(at) != Some(&items[at - period]) {
                if at - start > best.len() && at - start >= MIN_REPEATS * period {
                    (best, best_period) = (start..at, period);
                }
                start = at + 1 - period;
            }
        }
    }
    // A prefill may end with the same graphs as a step does, so steps are counted from the end.
    let reach = (best.end..all.len()).take_while(|&at| all[at] == all[at - best_period]).count();
    let end = best.end + reach;
    (best_period > 0).then(|| &all[end - best_period..end])
}

fn occurrences<T: PartialEq>(all: &[T], sequence: &[T]) -> Vec<Range<usize>> {
    let (mut found, mut at) = (Vec::new(), 0);
    while at < all.len() {
        if all[at..].starts_with(sequence) {
            found.push(at..at + sequence.len());
            at += sequence.len();
        } else {
            at += 1;
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn step_of(letters: &str) -> Option<(&str, usize)> {
        let step = repeated(letters.as_bytes())?;
        Some((str::from_utf8(step).unwrap(), occurrences(letters.as_bytes(), step).len()))
    }

    #[test]
    fn a_step_may_be_one_graph_or_repeat_a_block_within_itself() {
        assert_eq!(step_of("Pddddd"), Some(("d", 5)));
        let blocks = format!("E{}h{}", "B".repeat(9), "ebbbbbbbbbh".repeat(4));
        assert_eq!(step_of(&blocks), Some(("ebbbbbbbbbh", 4)));
    }

    #[test]
    fn steps_are_counted_across_prompts_and_past_the_search() {
        assert_eq!(step_of("PhdhdhdhdhdhPhdhdh"), Some(("dh", 7)));
        assert_eq!(step_of(&format!("PP{}", "abc".repeat(SEARCHED))), Some(("abc", SEARCHED)));
    }

    #[test]
    fn too_few_repeats_are_no_steps() {
        assert_eq!((step_of(""), step_of("ababab")), (None, None));
    }
}

//! Finds a range whose timeline is small enough.

use crate::model::{Part, Selection, Time};

/// Room for the error in taking all parts to swell alike.
const MARGIN: f64 = 0.8;
const KEPT_IN_ROUNDING: f64 = 0.85;

/// The share of a part's stored bytes that falls in the range, were they spread evenly.
pub fn weight(part: &Part, from: Option<Time>, to: Option<Time>) -> f64 {
    let end = part.end.plus(1);
    let within = to.map_or(end, |to| to.min(end)).since(part.start.max(from.unwrap_or_default()));
    part.stored_bytes() as f64 * within as f64 / end.since(part.start).max(1) as f64
}

/// The start of the selection, as far as parts weigh no more than `most`.
pub fn fitting_range(parts: &[Part], selection: &Selection, most: f64) -> (Time, Time) {
    let from = selection.from.unwrap_or_default();
    let (mut fits, mut exceeds) = (from, parts.iter().map(|part| part.end).max().unwrap_or(from));
    let weight_to = |to| parts.iter().map(|part| weight(part, Some(from), Some(to))).sum::<f64>();
    while exceeds.since(fits) > 1 {
        let middle = fits.plus(exceeds.since(fits) / 2);
        *(if weight_to(middle) <= MARGIN * most { &mut fits } else { &mut exceeds }) = middle;
    }
    // Few digits are easier to type, but all that was recorded may lie in the last of them.
    let (length, least) = (fits.since(from), KEPT_IN_ROUNDING * weight_to(fits));
    let steps = (0..length.max(1).ilog10()).rev().map(|digits| 10_u64.pow(digits));
    let mut rounded = steps.map(|step| from.plus(length / step * step));
    (from, rounded.find(|&to| weight_to(to) >= least).unwrap_or(fits))
}

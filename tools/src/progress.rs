//! One bar on the terminal for whatever takes long. Work is counted in readings of a chunk.

#![forbid(unsafe_code)]

use std::sync::{PoisonError, RwLock};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// Less work is over before a bar could be read.
const LEAST_SHOWN: u64 = 500;

static BAR: RwLock<Option<ProgressBar>> = RwLock::new(None);

/// Shows how far `work` has come, if stderr is a terminal. `work` must not write there.
pub fn during<T>(label: &'static str, work: impl FnOnce() -> T) -> T {
    let style = ProgressStyle::with_template("{prefix} {wide_bar} {percent:>3}%, {eta} left");
    let bar = ProgressBar::with_draw_target(Some(0), ProgressDrawTarget::hidden());
    let bar = bar.with_style(style.expect("the template is valid")).with_prefix(label);
    let set = |bar| *BAR.write().unwrap_or_else(PoisonError::into_inner) = bar;
    set(Some(bar.clone()));
    let outcome = work();
    bar.finish_and_clear();
    set(None);
    outcome
}

/// Announces that so many further chunks will be read.
pub fn expect(readings: usize) {
    with_bar(|bar| {
        bar.inc_length(readings as u64);
        if bar.length() >= Some(LEAST_SHOWN) && bar.is_hidden() {
            bar.set_draw_target(ProgressDrawTarget::stderr_with_hz(5));
            bar.tick();
        }
    });
}

/// One has been read.
pub fn advance() {
    with_bar(|bar| bar.inc(1));
}

fn with_bar(change: impl FnOnce(&ProgressBar)) {
    BAR.read().unwrap_or_else(PoisonError::into_inner).as_ref().map(change);
}

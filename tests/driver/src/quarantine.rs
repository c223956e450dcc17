//! Keeps the most recently destroyed things around, so that a late use is recognised.

use std::collections::VecDeque;
use std::sync::Mutex;

use crate::config::config;
use crate::lock;

pub struct Quarantine<T>(Mutex<VecDeque<T>>);

impl<T> Quarantine<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(VecDeque::new()))
    }

    /// Returns the oldest entry if it had to make room.
    pub fn admit(&self, entry: T) -> Option<T> {
        let mut entries = lock(&self.0);
        entries.push_back(entry);
        if entries.len() > config().quarantine { entries.pop_front() } else { None }
    }
}

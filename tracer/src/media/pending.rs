//! The operations that a wait may yet see end.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use xputrace_format::media::Operation;

/// Far more than a runtime keeps in flight. The oldest are ones that nobody waits for.
const MAX_KEYS: usize = 1 << 14;
const MAX_CHAIN: usize = 16;

/// What a program waits on. A runtime uses both again, and the latest operation then has the key.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Key {
    /// With the number of the session that schedules it.
    SyncPoint(u32, u64),
    Surface(u64),
}

pub(crate) struct Link {
    operation: Operation,
    keys: [Option<Key>; 2],
    /// Changed only through [`Pending`], and so under its lock.
    has_ended: AtomicBool,
}

/// An operation, then the one whose output it takes, and so on.
pub(crate) type Chain = Arc<[Arc<Link>]>;

#[derive(Default)]
pub(super) struct Pending(BTreeMap<Key, Chain>);

impl Pending {
    pub fn add(&mut self, operation: Operation, keys: [Option<Key>; 2], input: Key) {
        let own = Arc::new(Link { operation, keys, has_ended: AtomicBool::new(false) });
        let earlier = self.0.get(&input).map_or(&[][..], |chain| chain);
        let chain =
            Chain::from_iter([own].into_iter().chain(earlier.iter().take(MAX_CHAIN).cloned()));
        self.0.extend(keys.into_iter().flatten().map(|key| (key, chain.clone())));
        if self.0.len() > MAX_KEYS {
            let oldest = operation.sequence.saturating_sub(MAX_KEYS as u64 / 4);
            self.0.retain(|_, chain| chain[0].operation.sequence >= oldest);
        }
    }

    pub fn get(&self, key: Key) -> Option<Chain> {
        self.0.get(&key).cloned()
    }

    pub fn forget(&mut self, key: Key) {
        self.0.remove(&key);
    }

    /// The session is closed. What later happens at its surfaces' addresses is not its work.
    pub fn abandon(&mut self, session: u32) {
        let is_its = |link: &Link| link.operation.stream.session == session;
        self.0.retain(|_, chain| {
            chain.iter().filter(|it| is_its(it)).for_each(|it| it.has_ended.store(true, Relaxed));
            !is_its(&chain[0])
        });
    }

    /// `None` if another wait has seen it end.
    pub fn end(&mut self, link: &Arc<Link>) -> Option<Operation> {
        for key in link.keys.into_iter().flatten() {
            if self.0.get(&key).is_some_and(|chain| Arc::ptr_eq(&chain[0], link)) {
                self.forget(key);
            }
        }
        (!link.has_ended.swap(true, Relaxed)).then_some(link.operation)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(pending: &mut Pending, sequence: u64, key: Key) {
        pending.add(
            Operation { sequence, ..Operation::default() },
            [Some(key), None],
            Key::Surface(0),
        );
    }

    #[test]
    fn a_key_that_is_reused_during_a_wait_stays_with_the_new_operation() {
        let (mut pending, key) = (Pending::default(), Key::SyncPoint(1, 8));
        add(&mut pending, 0, key);
        let awaited = pending.get(key).unwrap();
        add(&mut pending, 1, key);
        assert_eq!(pending.end(&awaited[0]).map(|ended| ended.sequence), Some(0));
        assert_eq!(pending.end(&awaited[0]), None);
        assert_eq!(pending.get(key).unwrap()[0].operation.sequence, 1);
    }

    #[test]
    fn operations_that_nobody_waits_for_do_not_pile_up() {
        let (mut pending, last) = (Pending::default(), 3 * MAX_KEYS as u64);
        (0..=last).for_each(|sequence| add(&mut pending, sequence, Key::SyncPoint(1, sequence)));
        assert!(pending.0.len() <= MAX_KEYS);
        assert!(pending.get(Key::SyncPoint(1, last - 4000)).is_some());
    }
}

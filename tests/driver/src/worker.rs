//! A thread that handles items in order, fed through a bounded ring.
//!
//! The thread takes all waiting items at once, and looks only every few microseconds, so that a
//! busy producer rarely shares a cache line with it and never has to wake it.

use std::io;
use std::mem::{self, MaybeUninit};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::counter::{Counter, FOREVER};
use crate::{lock, os};

const POLL_INTERVAL_NS: u64 = 3_000;
const POLLS_BEFORE_REST: u32 = 6;
/// Lets a producer that shares the thread's core get on without paying for wake-ups.
const NAP: Duration = Duration::from_micros(50);
const WARMED_SLOTS: usize = 32;

/// An item's place in the order of submission, from 1.
pub type Ticket = u64;

pub struct Worker<T> {
    shared: Arc<Shared<T>>,
    capacity: usize,
}

struct Shared<T> {
    inbox: OwnCacheLine<Mutex<Inbox<T>>>,
    finished: OwnCacheLine<Counter>,
    wake: Condvar,
}

#[repr(align(128))]
struct OwnCacheLine<T>(T);

struct Inbox<T> {
    items: Vec<T>,
    last_ticket: Ticket,
    state: State,
    closed: bool,
}

#[derive(PartialEq, PartialOrd)]
enum State {
    Awake,
    /// Will look again soon without being woken.
    Napping,
    Asleep,
}

impl<T: Send + 'static> Worker<T> {
    pub fn spawn(
        name: &str,
        capacity: usize,
        mut handle: impl FnMut(&T) + Send + 'static,
    ) -> io::Result<Self> {
        let inbox = Inbox { items: Vec::new(), last_ticket: 0, state: State::Awake, closed: false };
        let shared = Arc::new(Shared {
            inbox: OwnCacheLine(Mutex::new(inbox)),
            finished: OwnCacheLine(Counter::new(0)),
            wake: Condvar::new(),
        });
        let worker = Self { shared: Arc::clone(&shared), capacity };
        os::spawn(name, move || {
            let (mut batch, mut finished) = (Vec::new(), 0);
            while shared.take_batch(&mut batch) {
                for item in &batch {
                    handle(item);
                    finished += 1;
                    shared.finished.0.set(finished);
                }
                batch.clear();
            }
        })?;
        Ok(worker)
    }
}

impl<T> Worker<T> {
    /// Waits for room if the ring is full.
    #[inline]
    pub fn submit(&self, item: T) -> Ticket {
        let mut inbox = lock(&self.shared.inbox.0);
        while inbox.items.len() >= self.capacity {
            let oldest = inbox.last_ticket - inbox.items.len() as u64 + 1;
            drop(inbox);
            self.wait(oldest, FOREVER);
            inbox = lock(&self.shared.inbox.0);
        }
        if inbox.items.len().is_multiple_of(WARMED_SLOTS) {
            warm(inbox.items.spare_capacity_mut());
        }
        inbox.items.push(item);
        inbox.last_ticket += 1;
        let ticket = inbox.last_ticket;
        self.shared.wake_from(State::Asleep, inbox);
        ticket
    }

    pub fn last_ticket(&self) -> Ticket {
        lock(&self.shared.inbox.0).last_ticket
    }

    /// Returns whether that item and all before it were handled in time.
    pub fn wait(&self, ticket: Ticket, timeout_ns: u64) -> bool {
        if timeout_ns != 0 && !self.shared.finished.0.reached(ticket) {
            self.shared.wake_from(State::Napping, lock(&self.shared.inbox.0));
        }
        self.shared.finished.0.wait(ticket, timeout_ns)
    }

    /// Lets the thread end once it has handled everything.
    pub fn close(&self) {
        let mut inbox = lock(&self.shared.inbox.0);
        inbox.closed = true;
        self.shared.wake_from(State::Napping, inbox);
    }
}

/// The next slots are still in the cache of the thread that read them. Writing to several at once
/// overlaps the misses, where each would otherwise stall the unlock after its own push.
fn warm<T>(slots: &mut [MaybeUninit<T>]) {
    for slot in slots.iter_mut().take(WARMED_SLOTS) {
        *slot = MaybeUninit::zeroed();
    }
}

impl<T> Drop for Worker<T> {
    fn drop(&mut self) {
        self.close();
    }
}

impl<T> Shared<T> {
    /// Wakes the thread if it rests at least that deeply.
    #[inline]
    fn wake_from(&self, depth: State, mut inbox: MutexGuard<Inbox<T>>) {
        if inbox.state >= depth {
            inbox.state = State::Awake;
            drop(inbox);
            self.wake.notify_one();
        }
    }

    /// Swaps the empty `batch` for the waiting items. Returns false when no more will come.
    fn take_batch(&self, batch: &mut Vec<T>) -> bool {
        for _ in 0..POLLS_BEFORE_REST {
            let next_poll = os::now_ns() + POLL_INTERVAL_NS;
            while os::now_ns() < next_poll {
                std::hint::spin_loop();
            }
            if let Ok(mut inbox) = self.inbox.0.try_lock()
                && !inbox.items.is_empty()
            {
                mem::swap(&mut inbox.items, batch);
                return true;
            }
        }
        let is_idle = |inbox: &Inbox<T>| inbox.items.is_empty() && !inbox.closed;
        let mut inbox = lock(&self.inbox.0);
        if is_idle(&inbox) {
            inbox.state = State::Napping;
            inbox = self.wake.wait_timeout(inbox, NAP).unwrap_or_else(PoisonError::into_inner).0;
        }
        while is_idle(&inbox) {
            inbox.state = State::Asleep;
            inbox = self.wake.wait(inbox).unwrap_or_else(PoisonError::into_inner);
        }
        inbox.state = State::Awake;
        mem::swap(&mut inbox.items, batch);
        if inbox.closed {
            inbox.items = Vec::new();
        }
        !batch.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn items_keep_their_order_through_a_small_ring_and_a_close() {
        let (sender, handled) = mpsc::channel();
        let worker = Worker::spawn("test", 4, move |&item| sender.send(item).unwrap()).unwrap();
        for item in 0..1000 {
            worker.submit(item);
        }
        drop(worker);
        assert!(handled.iter().eq(0..1000));
    }

    #[test]
    fn a_full_ring_holds_the_producer_back() {
        let gate = Arc::new(Counter::new(0));
        let worker_gate = Arc::clone(&gate);
        let worker =
            Worker::spawn("test", 4, move |()| assert!(worker_gate.wait(1, FOREVER))).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| (0..100).map(|_| worker.submit(())).max());
            std::thread::sleep(Duration::from_millis(20));
            let accepted = worker.last_ticket();
            gate.set(1);
            assert!(accepted <= 8, "one batch in hand and one waiting, not {accepted}");
        });
        assert!(worker.wait(100, FOREVER));
    }

    #[test]
    fn an_idle_thread_sleeps_until_the_next_item() {
        let worker = Worker::spawn("test", 4, |()| ()).unwrap();
        while lock(&worker.shared.inbox.0).state != State::Asleep {
            std::thread::sleep(Duration::from_millis(1));
        }
        let ticket = worker.submit(());
        assert!(worker.shared.finished.0.wait(ticket, FOREVER));
    }
}

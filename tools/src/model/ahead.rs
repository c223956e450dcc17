//! Has other threads read a little ahead of one that needs the results in order.

use std::sync::LazyLock;
use std::sync::mpsc::sync_channel;

use super::BatchReader;

/// With the next, this bounds the memory for results, however many cores there are.
const MAX_READERS: usize = 6;
/// For all readers together. With fewer, cores fall idle whenever the taker has a burst of work.
const RESULTS_WAITING: usize = 12;
/// For fewer items a thread, starting it would take longer than reading.
const FEWEST_ITEMS: usize = 4;

static READERS: LazyLock<usize> = LazyLock::new(|| {
    std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_READERS))
});

/// `take` gets the result for each item in turn, and may stop early.
pub fn read_ahead<'i, 't, I: Sync, T: Send, R>(
    items: &'i [I],
    read: impl Fn(&mut BatchReader<'t>, &'i I) -> T + Sync,
    take: impl FnOnce(&mut dyn Iterator<Item = T>) -> R,
) -> R {
    if items.len() < FEWEST_ITEMS {
        let mut reader = BatchReader::default();
        return take(&mut items.iter().map(|item| read(&mut reader, item)));
    }
    let (readers, read) = (READERS.min(items.len() / FEWEST_ITEMS), &read);
    std::thread::scope(|scope| {
        let results = Vec::from_iter((0..readers).map(|first| {
            let (done, results) = sync_channel(RESULTS_WAITING / readers);
            scope.spawn(move || {
                let mut reader = BatchReader::default();
                let mut own = items.iter().skip(first).step_by(readers);
                own.all(|item| done.send(read(&mut reader, item)).is_ok())
            });
            results
        }));
        take(&mut results.iter().cycle().map_while(|results| results.recv().ok()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_come_in_order_and_the_taker_may_stop() {
        for count in [0, 3, 4, 9, 1001] {
            let items = Vec::from_iter(0..count);
            assert_eq!(read_ahead(&items, |_, &item| item, |all| Vec::from_iter(all)), items);
            assert_eq!(
                read_ahead(&items, |_, &item| item, |all| all.nth(2)),
                items.get(2).copied()
            );
        }
    }
}

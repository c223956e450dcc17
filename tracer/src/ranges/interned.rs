//! A set of texts that only grows, up to a limit. It takes no lock, so `fork` cannot catch it in one.

use std::hash::Hasher;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering::*};

use rustc_hash::FxHasher;

pub struct Entry<T> {
    /// From 1, and unique in its set.
    pub id: u32,
    scope: u32,
    /// With a zero at its end.
    text: &'static [u8],
    pub value: T,
}

impl<T> Entry<T> {
    pub fn text(&self) -> &'static [u8] {
        &self.text[..self.text.len() - 1]
    }
}

/// It holds half as many entries as it has slots. As a static, it takes no memory until it is used.
pub struct Interned<T, const SLOTS: usize> {
    slots: [AtomicPtr<Entry<T>>; SLOTS],
    count: AtomicU32,
}

impl<T: Sync, const SLOTS: usize> Interned<T, SLOTS> {
    #[expect(clippy::new_without_default, reason = "it is for statics")]
    pub const fn new() -> Self {
        Self {
            slots: [const { AtomicPtr::new(std::ptr::null_mut()) }; SLOTS],
            count: AtomicU32::new(0),
        }
    }

    /// The entry for a text within a scope, or `None` if there is no room for it. `make` gets a copy
    /// of the text that ends in a zero.
    #[inline]
    pub fn get(
        &self,
        scope: u32,
        text: &[u8],
        make: impl Fn(&'static [u8]) -> T,
    ) -> Option<&'static Entry<T>> {
        let mut hasher = FxHasher::with_seed(scope as usize);
        hasher.write(text);
        let mut at = hasher.finish() as usize;
        loop {
            let slot = &self.slots[at % SLOTS];
            // SAFETY: it is null or leaked. Acquire pairs with the exchange in `fill`.
            let entry = match unsafe { slot.load(Acquire).as_ref() } {
                Some(entry) => entry,
                None => self.fill(slot, scope, text, &make)?,
            };
            if entry.scope == scope && entry.text() == text {
                return Some(entry);
            }
            at = at.wrapping_add(1);
        }
    }

    /// Returns what the slot then holds, which another thread may have put there.
    #[cold]
    fn fill(
        &self,
        slot: &AtomicPtr<Entry<T>>,
        scope: u32,
        text: &[u8],
        make: &dyn Fn(&'static [u8]) -> T,
    ) -> Option<&'static Entry<T>> {
        let next = |count| (count < SLOTS as u32 / 2).then_some(count + 1);
        let id = self.count.fetch_update(Relaxed, Relaxed, next).ok()? + 1;
        let own = crate::guarded(|| {
            let text = &*[text, b"\0"].concat().leak();
            Box::into_raw(Box::new(Entry { id, scope, text, value: make(text) }))
        })?;
        let first = slot.compare_exchange(std::ptr::null_mut(), own, AcqRel, Acquire).err();
        // SAFETY: both are leaked.
        Some(unsafe { &*first.unwrap_or(own) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_set_still_finds_what_it_has() {
        let set = Interned::<usize, 8>::new();
        let get = |scope, text: &str| set.get(scope, text.as_bytes(), <[u8]>::len).map(|it| it.id);
        let keys = [(0, "a"), (1, "a"), (0, ""), (0, "a"), (0, "b"), (0, "c"), (1, "a")];
        let expected = [Some(1), Some(2), Some(3), Some(1), Some(4), None, Some(2)];
        assert_eq!(keys.map(|(scope, text)| get(scope, text)), expected);
    }
}

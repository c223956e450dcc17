//! Numbers that are unique in a timeline. The system's are not: hosts share them, and a process
//! keeps its own when it runs another program.

use std::collections::HashSet;
use std::ops::Range;

/// Above every id that Linux gives out.
const FIRST_INVENTED: u32 = 10_000_000;

#[derive(Default)]
pub struct Ids {
    taken: HashSet<u32>,
    invented: u32,
    flows: u64,
}

impl Ids {
    /// For a process or thread: its own id, if that is still free.
    pub fn claim(&mut self, id: u32) -> u32 {
        if (1..FIRST_INVENTED).contains(&id) && self.taken.insert(id) {
            id
        } else {
            self.invent(1).start
        }
    }

    pub fn invent(&mut self, count: u32) -> Range<u32> {
        let first = FIRST_INVENTED + self.invented + 1;
        self.invented += count;
        first..first + count
    }

    pub fn flow(&mut self) -> u64 {
        self.flows += 1;
        self.flows
    }
}

//! Stores a sequence of rows as columns, which compress far better.
//!
//! Rows of one [`Shape`] form a matrix. Its first `plain` columns are stored as they are, and the
//! others as differences from the row that lies `period` rows above. A loop that sets six kernel
//! arguments has a period of six, and nearly all its differences are zero.
//!
//! ```text
//! table:   shape count, noise size (each a u32), shapes, order column, matrices, noise
//! shape:   kind, id, width, plain, rows, period             (each a u32)
//! order:   for each row of the sequence, the index of its shape
//! matrix:  the plain columns; the rest of the first `period` rows, as u64s; then, unless there
//!          are no more rows, each other column of those, as zigzagged differences: first
//!          for rows `period`, 2 `period`, …, then for the rows after those, and so on
//! column:  a byte n, then n planes: every value's lowest byte, every value's next byte, …
//! noise:   the first plane of each plain column that has one, taken out of that column
//! ```
//!
//! The noise is the low bytes of times. Looking for repeats in it is slow and finds nothing.

mod read;
mod write;

pub(crate) use read::Table;
pub(crate) use write::{Layout, TableWriter};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Shape {
    pub kind: u32,
    pub id: u32,
    pub width: u32,
    pub plain: u32,
}

fn zigzag(difference: u64) -> u64 {
    difference << 1 ^ (difference as i64 >> 63) as u64
}

fn unzigzag(word: u64) -> u64 {
    word >> 1 ^ (word & 1).wrapping_neg()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Malformed;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    fn word() -> impl Strategy<Value = u64> {
        prop_oneof![Just(0), 0..300_u64, any::<u64>(), Just(u64::MAX)]
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn rows_come_back_in_order(
            rows in prop::collection::vec((0..3_u32, prop::collection::vec(word(), 1..5)), 0..200),
        ) {
            let mut writer = TableWriter::new();
            // The second table shows that the first leaves nothing behind.
            for _ in 0..2 {
                for (id, row) in &rows {
                    writer.push(1, *id, 1, [row]);
                }
                let mut bytes = Vec::new();
                writer.finish(&mut bytes);
                let (whole, plain) = (Table::decode(&bytes, false)?, Table::decode(&bytes, true)?);
                prop_assert_eq!(whole.len(), rows.len());
                for (index, (id, row)) in rows.iter().enumerate() {
                    prop_assert_eq!((whole.row(index).0.id, whole.row(index).1), (*id, &row[..]));
                    prop_assert_eq!(plain.row(index).1, &row[..1]);
                }
                prop_assert!(Table::decode(&bytes[..bytes.len() - 1], false).is_err());
            }
        }
    }

    #[test]
    fn a_loop_costs_only_its_first_turn() {
        let row = |index: u64| [0, 1_000_003 * (index % 7).pow(9), index % 7];
        let mut writer = TableWriter::new();
        (0..5000).for_each(|index| writer.push(1, 0, 1, [&row(index)]));
        let mut bytes = Vec::new();
        writer.finish(&mut bytes);
        assert!(bytes.len() < 200, "{} bytes", bytes.len());
        let table = Table::decode(&bytes, false).expect("it decodes");
        assert!((0..5000).all(|index| table.row(index).1 == row(index as u64)));
    }

    #[test]
    fn a_claim_of_billions_of_rows_is_refused() {
        let claim = [1, 0, 1, 0, 1, 1, u32::MAX, 1].map(u32::to_le_bytes).concat();
        assert_eq!(Table::decode(&claim, false).err(), Some(Malformed("a table is too large")));
    }
}

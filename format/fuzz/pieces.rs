//! The fuzzer's input is a list of pieces. The target packs them into a trace, because mutations
//! of the file itself would never get past its checksums and compression.

/// Goes between pieces. The first byte of a piece is its kind: that of a section, or one of these.
pub const SEPARATOR: &[u8; 4] = b"\xfe<>\xfd";
/// Goes into the trace file as it is.
pub const RAW: u8 = 4;
/// The first control words of a ring.
pub const CONTROL: u8 = 5;
/// The first records of that ring.
pub const RECORDS: u8 = 6;
/// The call table of the `.rings` file.
pub const TABLE: u8 = 7;

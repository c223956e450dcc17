//! Usage: fuzz-seed CORPUS FILE...
//! Unpacks intact trace files into inputs for the fuzzer, for each command, which must take them.

use std::path::PathBuf;
use std::{env, fs, io};

// The coverage counters need its symbols.
use libfuzzer_sys as _;
use xputrace_fuzz::pieces::{SEPARATOR, rings, sections};

fn main() -> io::Result<()> {
    let mut paths = env::args_os().skip(1).map(PathBuf::from);
    let corpus = paths.next().ok_or(io::ErrorKind::InvalidInput)?;
    let mut seeds = vec![rings()];
    for path in paths {
        let file = sections(&fs::read(path)?)?;
        seeds.extend([[file.clone(), rings()].concat(), file]);
    }
    let commands = xputrace_fuzz::commands();
    for (index, pieces) in seeds.iter().enumerate() {
        for choice in 0..commands.len() as u8 {
            let input = [vec![choice], pieces.join(&SEPARATOR[..])].concat();
            assert_ne!(xputrace_fuzz::try_input(&commands, &input), Some(false), "{choice}");
            fs::write(corpus.join(format!("seed-{index}-{choice}")), input)?;
        }
    }
    Ok(())
}

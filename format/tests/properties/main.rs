//! Properties of the way from a ring's records, through a file, to a reader.

mod history;

use std::fs;

use history::{Contents, History, Span, history};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use xputrace_format::note::Note;
use xputrace_format::{
    Carry, Detail, Encoder, Event, HostTicks, OpenError, Origin, TraceFile, Warning, file_header,
};

fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(0x7870_7574);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

/// Ends a chunk after each of `strides` words in turn. With `restores`, the next chunk knows of
/// the last only what a checkpoint would hold, as after a kill.
fn encode(history: &History, strides: &[usize], restores: bool) -> Vec<u8> {
    let (words, mut bytes) = (history.records.concat(), file_header().to_vec());
    let (mut encoder, mut carry, mut rest) =
        (Encoder::new().unwrap(), Carry::default(), &words[..]);
    let origin = |carry: &Carry| Origin { thread: carry.thread(), ..Origin::default() };
    let mut strides = strides.iter().cycle();
    while !rest.is_empty() {
        rest = &rest[encoder.add_stretch(&mut carry, rest, *strides.next().unwrap()).unwrap()..];
        encoder.finish_chunk(origin(&carry), &mut bytes).unwrap();
        if restores {
            let checkpoint = std::mem::take(&mut carry).to_records();
            assert_eq!(encoder.add_records(&mut carry, &checkpoint), Ok(checkpoint.len()));
        }
    }
    encoder.close(&mut carry);
    encoder.add_note(&Note::End { at: HostTicks(0) });
    encoder.finish_chunk(origin(&carry), &mut bytes).unwrap();
    bytes
}

/// What a file gave, in the order in which it is stored.
#[derive(Debug)]
struct Reading {
    contents: Contents,
    chunk_sizes: Vec<u64>,
    warnings: Vec<Warning>,
    failed_reads: usize,
}

fn read(bytes: &[u8]) -> Result<Reading, OpenError> {
    let stored = tempfile::NamedTempFile::new().unwrap();
    fs::write(&stored, bytes).unwrap();
    let file = TraceFile::open(stored.path())?;
    let mut contents =
        Contents { problems: file.definitions().problems.clone(), ..Contents::default() };
    let (mut reader, mut failed_reads) = (file.reader()?, 0);
    for chunk in file.chunks() {
        let thread = chunk.thread().0;
        let (Ok(events), Ok(records), Ok(_)) = (
            reader.events(chunk, Detail::Arguments),
            reader.device_records(chunk),
            reader.outline(chunk),
        ) else {
            failed_reads += 1;
            continue;
        };
        let spans = Vec::from_iter(events.iter().map(|event| span(thread, event)));
        let (starts, ends) =
            (spans.iter().map(|span| span.start), spans.iter().map(|span| span.end));
        assert_eq!(chunk.event_span(), starts.min().map(HostTicks).zip(ends.max().map(HostTicks)));

        let times = reader.events(chunk, Detail::Times)?;
        let bare = spans.iter().map(|span| Span { arguments: Vec::new(), ..span.clone() });
        assert!(times.iter().map(|event| span(thread, event)).eq(bare));
        contents.spans.extend(spans);
        contents.device_records.extend(records.into_iter().map(|record| (thread, record)));
    }
    let chunk_sizes = file.chunks().iter().map(|chunk| chunk.bytes()).collect();
    Ok(Reading { contents, chunk_sizes, warnings: file.warnings().to_vec(), failed_reads })
}

fn span(thread: u32, event: Event) -> Span {
    match event {
        Event::Call(call) => Span {
            thread,
            function: Some(call.function.0),
            start: call.start.0,
            end: call.end.0,
            status: call.status,
            polls: call.polls,
            arguments: call.arguments.to_vec(),
        },
        Event::Stall { start, end } => {
            Span { thread, start: start.0, end: end.0, ..Span::default() }
        }
        Event::Loss { .. } => panic!("nothing was dropped"),
    }
}

fn strides() -> impl Strategy<Value = Vec<usize>> {
    vec(prop_oneof![1..8_usize, 1..200_usize, Just(usize::MAX)], 1..6)
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn records_come_back_wherever_chunks_end(
        history in history(120),
        strides in strides(),
        restores: bool,
    ) {
        let mut reading = read(&encode(&history, &strides, restores))?;
        reading.contents.spans.sort_by_key(|span| span.start);
        prop_assert_eq!(reading.contents, history.contents);
        prop_assert_eq!((reading.warnings, reading.failed_reads), (vec![], 0));
    }
}

proptest! {
    #![proptest_config(seeded(6))]

    #[test]
    fn a_file_cut_at_any_byte_gives_its_whole_chunks_and_a_warning(history in history(40)) {
        let bytes = encode(&history, &[30], false);
        let whole = read(&bytes)?;
        prop_assert!(matches!(read(&[]), Err(OpenError::Empty)));
        for length in 1..file_header().len() {
            prop_assert!(matches!(read(&bytes[..length]), Err(OpenError::CutOff)));
        }
        for length in file_header().len()..bytes.len() {
            let cut = read(&bytes[..length])?;
            prop_assert!(whole.contents.spans.starts_with(&cut.contents.spans));
            prop_assert!(whole.contents.device_records.starts_with(&cut.contents.device_records));
            prop_assert!(whole.chunk_sizes.starts_with(&cut.chunk_sizes));

            let left = (length - file_header().len()) as u64 - cut.chunk_sizes.iter().sum::<u64>();
            prop_assert!(left < whole.chunk_sizes[cut.chunk_sizes.len()]);
            let damage = (left > 0).then_some(Warning::Damaged { bytes: left });
            prop_assert_eq!(cut.warnings, Vec::from_iter(damage.into_iter().chain([Warning::NoEnd])));
            prop_assert_eq!(cut.failed_reads, 0);
        }
    }

    #[test]
    fn a_changed_byte_is_noticed_and_costs_one_chunk_at_most(
        history in history(40),
        change in 1..=u8::MAX,
    ) {
        let bytes = encode(&history, &[30], false);
        let whole = read(&bytes)?;
        for at in file_header().len()..bytes.len() {
            let mut damaged = bytes.clone();
            damaged[at] ^= change;
            let Reading { contents, chunk_sizes, warnings, failed_reads } = read(&damaged)?;
            prop_assert!(!warnings.is_empty() || failed_reads > 0, "byte {} went unnoticed", at);
            prop_assert!(chunk_sizes.len() - failed_reads + 1 >= whole.chunk_sizes.len());
            prop_assert!(contents.spans.iter().all(|span| whole.contents.spans.contains(span)));
            let is_true = |record| whole.contents.device_records.contains(record);
            prop_assert!(contents.device_records.iter().all(is_true));
        }
    }
}

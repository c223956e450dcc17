//! Looks addresses up in an ELF file, if it is the one that was traced.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use addr2line::Context;
use addr2line::gimli::{DwarfSections, EndianSlice, LittleEndian};
use elf::abi::{ELFCOMPRESS_ZLIB, STT_FUNC};
use elf::endian::AnyEndian;
use elf::note::Note;
use xputrace_format::call_stacks::{Binary, stamp};

use super::Frame;
use crate::model::process::demangle;

type Elf = elf::ElfStream<AnyEndian, File>;

/// Where distributions put the debug information that they strip.
const DEBUG_FOLDER: &str = "/usr/lib/debug/.build-id";

/// The frames at each address, innermost first.
pub fn name(binary: &Binary, addresses: &BTreeSet<u64>) -> Vec<Arc<[Frame]>> {
    let bare = |address| Frame { binary: Some(binary.path.clone()), address, ..Frame::default() };
    let separate = binary.build_id.as_ref().and_then(|id| {
        let (folder, name) = id.split_at_checked(2).filter(|_| !id.contains('/'))?;
        open(format!("{DEBUG_FOLDER}/{folder}/{name}.debug").as_ref(), binary).ok()
    });
    let mut file = match separate.map_or_else(|| open(binary.path.as_ref(), binary), Ok) {
        Ok(file) => file,
        Err(why) => {
            let refused = |&address| [Frame { refusal: Some(why), ..bare(address) }].into();
            return addresses.iter().map(refused).collect();
        }
    };
    let mut frames = Vec::from_iter(addresses.iter().map(|&address| bare(address)));
    add_symbols(&mut file, &mut frames);
    let Ok(sections) = DwarfSections::load(|id| {
        Ok::<_, std::convert::Infallible>(section(&mut file, id.name()).unwrap_or_default())
    });
    let context =
        Context::from_dwarf(sections.borrow(|bytes| EndianSlice::new(bytes, LittleEndian)));
    let with_lines = |outer: Frame| {
        let inlined = context.as_ref().ok().and_then(|context| with_inlined(context, &outer));
        inlined.filter(|frames| !frames.is_empty()).unwrap_or_else(|| vec![outer]).into()
    };
    frames.into_iter().map(with_lines).collect()
}

fn open(path: &Path, traced: &Binary) -> Result<Elf, &'static str> {
    // Opening a pipe would wait for its other end.
    let found = path.metadata().ok().filter(|found| found.is_file()).ok_or("file not found")?;
    let opened = File::open(path).ok().and_then(|file| Elf::open_stream(file).ok());
    let mut file = opened.ok_or("file not readable")?;
    let is_same = match &traced.build_id {
        Some(_) => build_id(&mut file) == traced.build_id,
        None => traced.stamp.is_some() && stamp(&found) == traced.stamp,
    };
    is_same.then_some(file).ok_or("file is another build")
}

fn build_id(file: &mut Elf) -> Option<String> {
    let header = *file.section_header_by_name(".note.gnu.build-id").ok()??;
    file.section_data_as_notes(&header).ok()?.find_map(|note| match note {
        Note::GnuBuildId(id) => Some(id.0.iter().map(|byte| format!("{byte:02x}")).collect()),
        _ => None,
    })
}

fn section(file: &mut Elf, name: &str) -> Option<Vec<u8>> {
    let header = *file.section_header_by_name(name).ok()??;
    match file.section_data(&header).ok()? {
        (bytes, None) => Some(bytes.to_vec()),
        (bytes, Some(packing)) if packing.ch_type == ELFCOMPRESS_ZLIB => {
            let mut plain = Vec::new();
            let mut reader = flate2::read::ZlibDecoder::new(bytes).take(packing.ch_size);
            reader.read_to_end(&mut plain).ok().map(|_| plain)
        }
        _ => None,
    }
}

/// `frames` are by their address. In a stripped file the nearest symbol is seldom the right one,
/// so an address must lie within its size.
fn add_symbols(file: &mut Elf, frames: &mut [Frame]) -> Option<()> {
    let is_stripped = !matches!(file.symbol_table(), Ok(Some(_)));
    let (symbols, names) =
        if is_stripped { file.dynamic_symbol_table() } else { file.symbol_table() }.ok()??;
    for symbol in symbols.iter().filter(|it| it.st_symtype() == STT_FUNC && !it.is_undefined()) {
        let first = frames.partition_point(|frame| frame.address < symbol.st_value);
        let is_within = |frame: &&mut Frame| frame.address - symbol.st_value < symbol.st_size;
        for frame in frames[first..].iter_mut().take_while(is_within) {
            frame.function = names.get(symbol.st_name as usize).ok().map(readable);
        }
    }
    Some(())
}

fn with_inlined(context: &Context<EndianSlice<LittleEndian>>, outer: &Frame) -> Option<Vec<Frame>> {
    let (mut found, mut frames) =
        (context.find_frames(outer.address).skip_all_loads().ok()?, Vec::new());
    while let Some(frame) = found.next().ok()? {
        let place = frame.location.as_ref();
        frames.push(Frame {
            function: frame.function.as_ref().and_then(|it| Some(readable(&it.raw_name().ok()?))),
            file: place.and_then(|place| place.file).map(String::from),
            line: place.and_then(|place| place.line),
            ..outer.clone()
        });
    }
    // For a static C++ function, only the symbol has the scope and the parameters.
    let last = frames.last_mut()?;
    last.function = outer.function.clone().or(last.function.take());
    Some(frames)
}

fn readable(name: &str) -> String {
    let rust = rustc_demangle::try_demangle(name).ok().map(|name| format!("{name:#}"));
    rust.or_else(|| demangle(name)).unwrap_or_else(|| name.to_owned())
}

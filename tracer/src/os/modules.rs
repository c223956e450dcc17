//! The libraries that are mapped into the process, read from memory.
//!
//! `dlopen` and `dlsym` would do for some of this, but they clear the program's `dlerror`, and can
//! run a library's constructors before their turn.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::ops::{ControlFlow, Range};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::ptr::NonNull;

use libc::{Elf64_Phdr, Elf64_Sym, dl_phdr_info};

const DT_HASH: u64 = 4;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_GNU_HASH: u64 = 0x6fff_fef5;
const STT_FUNC: u8 = 2;
const NT_GNU_BUILD_ID: u32 = 3;

/// A library or the program. It stays mapped while the visit lasts.
pub struct Module<'a>(&'a dl_phdr_info);

/// Visits modules in the order in which they were loaded. The visitor must not load any.
pub fn visit<T>(mut visitor: impl FnMut(&Module) -> ControlFlow<T>) -> Option<T> {
    type Step<'a> = &'a mut dyn FnMut(&Module) -> bool;
    unsafe extern "C" fn step(info: *mut dl_phdr_info, _: usize, data: *mut c_void) -> c_int {
        // SAFETY: `data` is the `Step` below, and the dynamic linker vouches for `info`.
        unsafe { (*data.cast::<Step>())(&Module(&*info)).into() }
    }
    let mut found = None;
    let mut until_found: Step = &mut |module| {
        found = visitor(module).break_value();
        found.is_some()
    };
    // SAFETY: `step` is called only during this call.
    super::forks::postponing(|| unsafe {
        libc::dl_iterate_phdr(Some(step), (&raw mut until_found).cast())
    });
    found
}

/// The file that is mapped at an address, whatever name it was opened by.
pub fn mapped_file(address: usize) -> Option<PathBuf> {
    let maps = std::fs::read("/proc/self/maps").ok()?;
    maps.split(|&byte| byte == b'\n').find_map(|line| {
        let (head, path) = line.split_at(line.iter().position(|&byte| byte == b'/')?);
        let (start, end) = str::from_utf8(head).ok()?.split_once(' ')?.0.split_once('-')?;
        let [start, end] = [start, end].map(|bound| usize::from_str_radix(bound, 16).ok());
        (start?..end?).contains(&address).then(|| OsStr::from_bytes(path).into())
    })
}

impl Module<'_> {
    /// Empty for the program.
    pub fn path(&self) -> &CStr {
        // SAFETY: the dynamic linker gives a C string.
        unsafe { CStr::from_ptr(self.0.dlpi_name) }
    }

    /// How many modules the process has loaded so far.
    pub fn loads(&self) -> u64 {
        self.0.dlpi_adds
    }

    /// What was added to the addresses in its file.
    pub fn bias(&self) -> u64 {
        self.0.dlpi_addr
    }

    pub fn is_ours(&self) -> bool {
        self.contains(Self::is_ours as *const c_void)
    }

    /// From its first loaded byte to its last.
    pub fn addresses(&self) -> Range<usize> {
        let start = self.segments(libc::PT_LOAD).map(|load| load.p_vaddr).min();
        let end = self.segments(libc::PT_LOAD).map(|load| load.p_vaddr + load.p_memsz).max();
        let absolute =
            |offset: Option<u64>| self.0.dlpi_addr.wrapping_add(offset.unwrap_or(0)) as usize;
        absolute(start)..absolute(end)
    }

    pub fn contains(&self, address: *const c_void) -> bool {
        let offset = (address as u64).wrapping_sub(self.0.dlpi_addr);
        self.segments(libc::PT_LOAD).any(|load| offset.wrapping_sub(load.p_vaddr) < load.p_memsz)
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = &Elf64_Phdr> {
        // SAFETY: the dynamic linker gives that many headers.
        let headers =
            unsafe { std::slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) };
        headers.iter().filter(move |header| header.p_type == kind)
    }

    fn contents<T>(&self, segment: &Elf64_Phdr) -> &[T] {
        let start = self.0.dlpi_addr.wrapping_add(segment.p_vaddr) as *const T;
        if !self.contains(start.cast()) || !start.is_aligned() {
            return &[];
        }
        // SAFETY: the segment lies in a loaded one. It is used only with plain integer types.
        unsafe { std::slice::from_raw_parts(start, segment.p_memsz as usize / size_of::<T>()) }
    }

    pub fn build_id(&self) -> Option<&[u8]> {
        self.segments(libc::PT_NOTE).find_map(|segment| {
            let (notes, alignment) =
                (self.contents::<u8>(segment), segment.p_align.max(4) as usize);
            let field = |at: usize| Some(u32::from_ne_bytes(*notes.get(at..)?.first_chunk()?));
            let mut at = 0;
            loop {
                let (name_size, size, kind) =
                    (field(at)? as usize, field(at + 4)? as usize, field(at + 8)?);
                let start = (at + 12 + name_size).next_multiple_of(alignment);
                if kind == NT_GNU_BUILD_ID && notes.get(at + 12..at + 12 + name_size)? == b"GNU\0" {
                    return notes.get(start..start + size);
                }
                at = (start + size).next_multiple_of(alignment);
            }
        })
    }

    fn table<T>(&self, tag: u64) -> Option<*const T> {
        let entries = self.contents::<[u64; 2]>(self.segments(libc::PT_DYNAMIC).next()?);
        let [_, address] =
            *entries.iter().take_while(|entry| entry[0] != 0).find(|entry| entry[0] == tag)?;
        // The dynamic linker relocates these entries only where it can write to them.
        let candidates = [address, address.wrapping_add(self.0.dlpi_addr)];
        candidates
            .into_iter()
            .map(|address| address as *const T)
            .find(|table| self.contains(table.cast()))
    }

    /// A function that this module itself exports.
    pub fn function(&self, name: &CStr) -> Option<NonNull<c_void>> {
        let (symbols, names) =
            (self.table::<Elf64_Sym>(DT_SYMTAB)?, self.table::<c_char>(DT_STRTAB)?);
        let matches = |index: u32| {
            // SAFETY: the index comes from the module's hash table, which the dynamic linker trusts.
            let symbol = unsafe { &*symbols.add(index as usize) };
            // SAFETY: a symbol's name is a C string in the module's string table.
            let is_named = unsafe { CStr::from_ptr(names.add(symbol.st_name as usize)) } == name;
            let is_defined = symbol.st_shndx != 0 && symbol.st_info & 0xf == STT_FUNC;
            NonNull::new(self.0.dlpi_addr.wrapping_add(symbol.st_value) as *mut c_void)
                .filter(|_| is_named && is_defined)
        };
        let Some(table) = self.table::<u32>(DT_GNU_HASH) else {
            // SAFETY: the second word of the old kind of hash table is the number of symbols.
            return (0..unsafe { *self.table::<u32>(DT_HASH)?.add(1) }).find_map(matches);
        };
        // SAFETY: all indices below follow the layout of a GNU hash table.
        let word = |index: u32| unsafe { *table.add(index as usize) };
        let hash = name
            .to_bytes()
            .iter()
            .fold(5381_u32, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
        let (bucket_count, first_hashed, buckets) = (word(0), word(1), 4 + 2 * word(2));
        let mut index = word(buckets + hash.checked_rem(bucket_count)?);
        while index != 0 {
            let link = word(buckets + bucket_count + index - first_hashed);
            if let Some(function) = (link | 1 == hash | 1).then(|| matches(index)).flatten() {
                return Some(function);
            }
            index = if link & 1 == 0 { index + 1 } else { 0 };
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_c_library_exports_its_functions_and_has_a_build_id() {
        let found = visit(|module| match module.function(c"getppid") {
            Some(address) => {
                assert_eq!(module.function(c"no_such_function"), None);
                assert!(!module.is_ours());
                ControlFlow::Break((address.as_ptr() as usize, module.build_id().map(<[u8]>::len)))
            }
            None => ControlFlow::Continue(()),
        });
        assert_eq!(found, Some((libc::getppid as *const () as usize, Some(20))));
    }
}

//! The machine code that Rust cannot express: reading the caller's address, jumping on without a
//! frame, and making function pointers that carry a context.
//!
//! A [`Target`]'s context reaches its function in a floating-point register, which these APIs
//! hardly use, so the program's own arguments stay where they are.

pub mod opaque;

use std::arch::naked_asm;
use std::ffi::c_void;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::*};

use crate::Address;

/// The last parameters of a target's function: `_: Unused, _: Unused, context: Context`.
pub type Unused = f64;

/// After at most two floats of the API's own, it lands in `xmm2`, `xmm3` or `xmm4`. All are set.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Context(f64);

impl Context {
    /// # Safety
    /// The target's context must be a `&'static T`.
    #[inline(always)]
    pub unsafe fn get<T>(self) -> &'static T {
        // SAFETY: the caller vouches for it.
        unsafe { &*(self.0.to_bits() as *const T) }
    }
}

/// Where a call goes. Returned in `rax` and `rdx`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Target {
    context: usize,
    function: usize,
}

impl Target {
    pub fn new<T>(function: *const (), context: &'static T) -> Self {
        Self { context: std::ptr::from_ref(context) as usize, function: function as usize }
    }

    /// Someone else's function, which will see the original caller.
    pub fn direct(function: Address) -> Self {
        Self { context: 0, function: function.as_ptr() as usize }
    }
}

macro_rules! pass_r11_as_context {
    () => {
        "movq xmm2, r11; movq xmm3, r11; movq xmm4, r11"
    };
}
pub(crate) use pass_r11_as_context;

/// An exported function. While `$contexts[$slot]` is set, it goes straight to `$function` with
/// that context. Otherwise [`choose`](crate::linked::choose) decides, by `$id` and the caller.
macro_rules! export {
    ($name:ident, $id:expr, $contexts:path, $slot:expr, $function:path) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                "mov r11, [rip + {contexts} + 8 * {slot}]",
                "test r11, r11",
                "jz 2f",
                $crate::x86_64::pass_r11_as_context!(),
                "jmp {function}",
                "2: mov r11d, {id}",
                "jmp {by_caller}",
                contexts = sym $contexts,
                slot = const $slot,
                function = sym $function,
                id = const $id,
                by_caller = sym $crate::x86_64::by_caller,
            )
        }
    };
}
pub(crate) use export;

/// Takes the id in `r11`, and keeps every register that can hold an argument.
#[unsafe(naked)]
pub unsafe extern "C" fn by_caller() {
    naked_asm!(
        ".cfi_startproc",
        "sub rsp, 72",
        ".cfi_adjust_cfa_offset 72",
        "mov [rsp], rdi; mov [rsp + 8], rsi; mov [rsp + 16], rdx; mov [rsp + 24], rcx",
        "mov [rsp + 32], r8; mov [rsp + 40], r9; movq [rsp + 48], xmm0; movq [rsp + 56], xmm1",
        "mov rdi, r11; mov rsi, [rsp + 72]",
        "call {choose}",
        "mov r11, rax; mov rax, rdx",
        "mov rdi, [rsp]; mov rsi, [rsp + 8]; mov rdx, [rsp + 16]; mov rcx, [rsp + 24]",
        "mov r8, [rsp + 32]; mov r9, [rsp + 40]; movq xmm0, [rsp + 48]; movq xmm1, [rsp + 56]",
        "add rsp, 72",
        ".cfi_adjust_cfa_offset -72",
        pass_r11_as_context!(),
        "jmp rax",
        ".cfi_endproc",
        choose = sym crate::linked::choose,
    )
}

/// What a hook of `dlsym`, `dlvsym` or `dlopen` decided. Returned in `rax` and `rdx`.
#[repr(C)]
pub struct Decision {
    pub answer: *mut c_void,
    /// If not null, the real function, which is jumped to and so sees the original caller.
    /// `RTLD_NEXT` and `RTLD_DEFAULT` depend on that.
    pub forward_to: *const c_void,
}

/// `$hook` takes the three argument registers and the caller's address, and gives a [`Decision`].
macro_rules! export_lookup {
    ($name:ident, $hook:path) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                "mov rcx, [rsp]",
                "sub rsp, 24",
                ".cfi_adjust_cfa_offset 24",
                "mov [rsp], rdi; mov [rsp + 8], rsi; mov [rsp + 16], rdx",
                "call {hook}",
                "mov r11, rdx",
                "mov rdi, [rsp]; mov rsi, [rsp + 8]; mov rdx, [rsp + 16]",
                "add rsp, 24",
                ".cfi_adjust_cfa_offset -24",
                "test r11, r11",
                "jz 2f",
                "jmp r11",
                "2: ret",
                ".cfi_endproc",
                hook = sym $hook,
            )
        }
    };
}
pub(crate) use export_lookup;

/// `{count}` entry points that each put their number in `eax`, and go on after the last. They come
/// in groups of 32, within which a jump takes two bytes. The bytes are spelled out to fix the sizes.
macro_rules! numbered_entries {
    () => {
        ".set xputrace_group, 0
        .rept {count} / 32
            .set xputrace_entry, 0
            .rept 32
                .byte 0xb0, xputrace_entry, 0xeb, 4 * (31 - xputrace_entry) # mov al; jmp
                .set xputrace_entry, xputrace_entry + 1
            .endr
            movzx eax, al
            .byte 0x05; .long 32 * xputrace_group # add eax
            .byte 0xe9; .long 2f - . - 4 # jmp
            .set xputrace_group, xputrace_group + 1
        .endr
        2:"
    };
}
use numbered_entries;

fn entry_offset(number: usize) -> usize {
    4 * number + 13 * (number / 32)
}

/// Enough for eight copies of every API. Stubs are never freed, but each is made only once.
const STUB_COUNT: usize = 8192;

static TARGETS: [[AtomicUsize; 2]; STUB_COUNT] =
    [const { [const { AtomicUsize::new(0) }; 2] }; STUB_COUNT];
static STUBS_USED: AtomicUsize = AtomicUsize::new(0);

/// The stubs are part of the library, because hardened systems forbid making code at run time.
#[unsafe(naked)]
unsafe extern "C" fn stubs() {
    naked_asm!(
        numbered_entries!(),
        "shl eax, 4; lea r11, [rip + {targets}]; add rax, r11",
        "mov r11, [rax]",
        pass_r11_as_context!(),
        "jmp [rax + 8]",
        count = const STUB_COUNT,
        targets = sym TARGETS,
    )
}

/// A function pointer that leads to `target`. `None` when all stubs are taken.
pub fn new_stub(target: Target) -> Option<Address> {
    let index = STUBS_USED.fetch_add(1, Relaxed);
    let [context, function] = TARGETS.get(index)?;
    // Whoever gives the pointer to another thread also makes these visible to it.
    context.store(target.context, Relaxed);
    function.store(target.function, Relaxed);
    Address::new((stubs as *mut c_void).wrapping_byte_add(entry_offset(index)))
}

/// Sends the calls from a range of addresses one way, and all others another.
#[repr(C)]
pub struct Fork {
    start: usize,
    end: usize,
    inside: usize,
    outside: usize,
}

impl Fork {
    pub fn stub(callers: Range<usize>, inside: Address, outside: Address) -> Option<Address> {
        /// A stub leaves its context in `r11` too.
        #[unsafe(naked)]
        unsafe extern "C" fn choose() {
            naked_asm!(
                "mov rax, [rsp]",
                "cmp rax, [r11]; jb 2f",
                "cmp rax, [r11 + 8]; jae 2f",
                "jmp [r11 + 16]",
                "2: jmp [r11 + 24]",
            )
        }
        let [inside, outside] = [inside, outside].map(|function| function.as_ptr() as usize);
        let fork = Box::new(Self { start: callers.start, end: callers.end, inside, outside });
        new_stub(Target::new(choose as *const (), Box::leak(fork)))
    }
}

//! Calls whose signature is unknown: every register that can hold an argument, and 16 words of the
//! stack, are taken in and passed on as they are.

use std::arch::naked_asm;
use std::mem::MaybeUninit;

/// Enough for 24 tables of 256 slots.
pub const COUNT: usize = 24 * 256;

#[repr(C, align(16))]
pub struct Arguments {
    vectors: [MaybeUninit<u128>; 8],
    pub integers: [u64; 6],
    /// The caller's first stack argument.
    stack: *const u64,
}

/// A function pointer that leads to [`call_slot`](crate::npu::call_slot) with `number`.
pub fn stub(number: usize) -> usize {
    assert!(number < COUNT);
    stubs as *const () as usize + super::entry_offset(number)
}

#[unsafe(naked)]
unsafe extern "C" fn stubs() {
    naked_asm!(
        ".cfi_startproc",
        super::numbered_entries!(),
        "mov r11d, eax",
        "sub rsp, 200",
        ".cfi_adjust_cfa_offset 200",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7; movaps [rsp + 16 * \\n], xmm\\n; .endr",
        "mov [rsp + 128], rdi; mov [rsp + 136], rsi; mov [rsp + 144], rdx",
        "mov [rsp + 152], rcx; mov [rsp + 160], r8; mov [rsp + 168], r9",
        "lea rax, [rsp + 208]; mov [rsp + 176], rax",
        "mov rdi, r11; mov rsi, rsp",
        "call {call_slot}",
        "add rsp, 200",
        ".cfi_adjust_cfa_offset -200",
        "ret",
        ".cfi_endproc",
        count = const COUNT,
        call_slot = sym crate::npu::call_slot,
    )
}

/// Words past the last real argument belong to the callers' frames, so they can be read.
#[unsafe(naked)]
pub unsafe extern "C-unwind" fn call(function: usize, arguments: &Arguments) -> u64 {
    naked_asm!(
        ".cfi_startproc",
        "sub rsp, 136",
        ".cfi_adjust_cfa_offset 136",
        "mov r11, rdi; mov r10, rsi; mov rax, [r10 + 176]",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "movups xmm8, [rax + 16 * \\n]; movups [rsp + 16 * \\n], xmm8",
        "movaps xmm\\n, [r10 + 16 * \\n]",
        ".endr",
        "mov rdi, [r10 + 128]; mov rsi, [r10 + 136]; mov rdx, [r10 + 144]",
        "mov rcx, [r10 + 152]; mov r8, [r10 + 160]; mov r9, [r10 + 168]",
        // For a variadic function: how many vector registers may be in use.
        "mov eax, 8",
        "call r11",
        "add rsp, 136",
        ".cfi_adjust_cfa_offset -136",
        "ret",
        ".cfi_endproc",
    )
}

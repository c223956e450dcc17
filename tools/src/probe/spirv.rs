//! A kernel for Level Zero, which compiles no source:
//! `vector_add(global float *a, *b, *sum) { sum[i] = a[i] + b[i]; }`.

#![forbid(unsafe_code)]

use xputrace_format::words::word_of;

/// The module's ids.
#[rustfmt::skip]
enum Id {
    Kernel = 1, Position, Void, Long, Long3, ToLong3, Float, ToFloat, Signature,
    A, B, Sum, Entry, Indices, Index, AtA, AtB, AtSum, OfA, OfB, OfSum, Bound,
}

/// Ends with a zero byte, and fills whole words.
fn literal(text: &str) -> Vec<u32> {
    format!("{text}\0").as_bytes().chunks(4).map(|bytes| word_of(bytes) as u32).collect()
}

pub(super) fn vector_add() -> Vec<u8> {
    use Id::*;
    let mut words = vec![0x0723_0203, 0x0001_0000, 0, Bound as u32, 0];
    macro_rules! op {
        ($code:literal $(, $operand:expr)* $(; $text:literal $(, $last:expr)?)?) => {
            let operands = [vec![$($operand as u32),*] $(, literal($text), vec![$($last as u32)?])?].concat();
            words.push((operands.len() as u32 + 1) << 16 | $code);
            words.extend(operands);
        };
    }
    for capability in [4, 5, 6, 11] {
        op!(17, capability); // Addresses, Linkage, Kernel, Int64
    }
    op!(14, 2, 2); // MemoryModel Physical64 OpenCL
    op!(15, 6, Kernel; "vector_add", Position); // EntryPoint Kernel
    op!(71, Position, 11, 28); // Decorate BuiltIn GlobalInvocationId
    op!(71, Position, 22); // Decorate Constant
    op!(71, Position, 41; "__spirv_BuiltInGlobalInvocationId", 1); // Decorate Linkage Import
    op!(19, Void); // TypeVoid
    op!(21, Long, 64, 0); // TypeInt
    op!(23, Long3, Long, 3); // TypeVector
    op!(32, ToLong3, 1, Long3); // TypePointer Input
    op!(22, Float, 32); // TypeFloat
    op!(32, ToFloat, 5, Float); // TypePointer CrossWorkgroup
    op!(33, Signature, Void, ToFloat, ToFloat, ToFloat); // TypeFunction
    op!(59, ToLong3, Position, 1); // Variable Input
    op!(54, Void, Kernel, 0, Signature); // Function
    for parameter in [A, B, Sum] {
        op!(55, ToFloat, parameter); // FunctionParameter
    }
    op!(248, Entry); // Label
    op!(61, Long3, Indices, Position); // Load
    op!(81, Long, Index, Indices, 0); // CompositeExtract
    for (element, array) in [(AtA, A), (AtB, B), (AtSum, Sum)] {
        op!(70, ToFloat, element, array, Index); // InBoundsPtrAccessChain
    }
    op!(61, Float, OfA, AtA); // Load
    op!(61, Float, OfB, AtB); // Load
    op!(129, Float, OfSum, OfA, OfB); // FAdd
    op!(62, AtSum, OfSum); // Store
    words.extend([1 << 16 | 253, 1 << 16 | 56]); // Return, FunctionEnd
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}

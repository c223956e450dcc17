//! What an entry of the call table says.

/// One line of the call table.
#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    Enum(Enum),
    Struct(Struct),
    Function(Function),
    DispatchTable(DispatchTable),
}

/// Named values, or named bits.
#[derive(Clone, Debug, PartialEq)]
pub struct Enum {
    pub name: String,
    pub constants: Vec<Constant>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Constant {
    pub name: String,
    /// Equal to the stored word: signed types are sign-extended, unsigned ones zero-extended.
    pub value: i64,
    /// What a `clGet*Info` query for this constant gives back, where that is known.
    pub answer: Option<Answer>,
}

/// The contents of a [`Pointee::Answer`].
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Text,
    One(Scalar),
    Many(Scalar),
    /// The program's own code. The tracer does not store it.
    Withheld,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Struct {
    pub name: String,
    /// In bytes, on 64-bit Linux.
    pub size: u32,
    /// The `stype` that identifies this struct in a `pNext` chain.
    pub stype: Option<u32>,
    /// Unions and reserved fields are left out.
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub name: String,
    pub offset: u32,
    pub ty: Type,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Function {
    pub name: String,
    pub api: Api,
    pub linkage: Linkage,
    pub role: Role,
    pub params: Vec<Param>,
    pub returns: Returns,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Param {
    pub name: String,
    pub ty: Type,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Returns {
    Nothing,
    /// A 32-bit code from the API's [`Api::status_enum`]; zero is success.
    Status,
    Value(Scalar),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Api {
    OpenCl,
    LevelZero,
    /// oneVPL and Media SDK.
    Media,
}

impl Api {
    /// The name of the [`Enum`] that holds this API's status codes.
    pub fn status_enum(self) -> &'static str {
        match self {
            Api::OpenCl => "cl_status",
            Api::LevelZero => "ze_result_t",
            Api::Media => "mfxStatus",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linkage {
    /// The API's loader exports a symbol of this name.
    Exported,
    /// Programs get it as a pointer, from the API's extension lookup.
    Extension,
}

/// What kind of work a function does, for analysis that should not depend on names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// Blocks until device work ends.
    Wait,
    /// Asks whether device work has ended, without blocking.
    Poll,
    Compile,
    Allocate,
    Free,
    /// Hands work to a device, or records it in a list.
    Submit,
    Other,
}

/// The order of the function pointers in one of an API's dispatch tables.
#[derive(Clone, Debug, PartialEq)]
pub struct DispatchTable {
    /// The function that fills it, such as `zeGetEventProcAddrTable`, or `cl_icd_dispatch`.
    pub name: String,
    /// A function's name for each slot; `None` where the table describes no such function.
    pub slots: Vec<Option<String>>,
}

/// How a number is laid out in C.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Repr {
    U8,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
    F32,
    F64,
}

impl Repr {
    pub fn size(self) -> usize {
        match self {
            Repr::U8 | Repr::I8 => 1,
            Repr::U16 | Repr::I16 => 2,
            Repr::U32 | Repr::I32 | Repr::F32 => 4,
            Repr::U64 | Repr::I64 | Repr::F64 => 8,
        }
    }

    pub fn is_signed_integer(self) -> bool {
        matches!(self, Repr::I8 | Repr::I16 | Repr::I32 | Repr::I64)
    }
}

/// A value that fits one word.
#[derive(Clone, Debug, PartialEq)]
pub enum Scalar {
    Number(Repr),
    Bool(Repr),
    /// One value of the named [`Enum`].
    Enum(Repr, String),
    /// Bits of the named [`Enum`].
    Flags(Repr, String),
    /// An API object of the named C type.
    Handle(String),
    /// A pointer that is never followed: buffers, callbacks, user data.
    Address,
}

impl Scalar {
    pub fn repr(&self) -> Repr {
        match self {
            Scalar::Number(repr)
            | Scalar::Bool(repr)
            | Scalar::Enum(repr, _)
            | Scalar::Flags(repr, _) => *repr,
            Scalar::Handle(_) | Scalar::Address => Repr::U64,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    Scalar(Scalar),
    /// The named [`Struct`], in place.
    Struct(String),
    /// A fixed number of elements, in place.
    Array(Box<Type>, u32),
    /// Text in place, in this many bytes, ended early by a zero byte.
    Chars(u32),
    /// This many opaque bytes in place, such as a UUID.
    Bytes(u32),
    Pointer(Direction, Box<Pointee>),
}

/// Who fills the memory behind a pointer. A struct's own pointers follow the struct.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// The caller.
    In,
    /// The driver, in whole or in part. It is read only after a call that succeeded.
    Out,
}

/// What a followed pointer leads to.
#[derive(Clone, Debug, PartialEq)]
pub enum Pointee {
    One(Type),
    Many(Type, Length),
    /// Text that a zero byte ends.
    Text,
    /// Text in a buffer of the given size.
    SizedText(Length),
    /// 64-bit keys from the named [`Enum`], each followed by a value, up to a zero key.
    Properties(String),
    /// A kernel argument of the given size. Only one of at most 8 bytes is stored.
    KernelArgument(Length),
    /// The value of a `clGet*Info` call. Each field names a parameter of that call.
    Answer {
        query: String,
        capacity: String,
        size: String,
    },
    /// Code, of the given size in bytes. Only its size and hash are stored.
    Digest(Length),
    /// Several pieces of code, each stored as a digest. `lengths` names the parameter with their
    /// sizes; a piece without one is ended by a zero byte.
    Digests {
        count: Length,
        lengths: Option<String>,
    },
    /// A `pNext` chain of structs, each identified by its `stype`.
    Chain,
    /// OpenCL's `errcode_ret`, which is stored as the call's status.
    Status,
}

/// The number of elements behind a pointer. Names are those of sibling parameters or fields.
#[derive(Clone, Debug, PartialEq)]
pub enum Length {
    Fixed(u32),
    /// The value of an integer sibling.
    Value(String),
    /// As `Value`, but never above three: OpenCL's `work_dim`.
    Dimensions(String),
    /// A parameter points to the capacity, which the call replaces by a count. The smaller holds.
    Updated(String),
    /// The smaller of an integer parameter and of the count that the call stores through another.
    Returned {
        capacity: String,
        count: String,
    },
}

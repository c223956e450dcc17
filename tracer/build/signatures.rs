//! Emits each function's signature: in registers for the loader layer, and typed for our own calls.

use xputrace_schema::{Api, Direction, Function, Linkage, Pointee, Repr, Returns, Scalar, Type};

use crate::{Table, tables};

pub fn emit(table: &Table) -> String {
    let mut listing = String::new();
    let mut methods = String::new();
    let is_exported =
        |(function, id): (&Function, u16)| (function.linkage == Linkage::Exported).then_some(id);
    let exported = Vec::from_iter(table.functions().zip(0..).filter_map(is_exported));
    for (id, function) in table.functions().enumerate() {
        let linkage = if function.linkage == Linkage::Exported { "exported" } else { "extension" };
        let params = parameters(function, |ty| {
            register(table, ty).replace("ByValue", "$crate::calls::ByValue")
        });
        listing += &format!("{linkage} {id} {}({params});\n", function.name);
        methods += &method(table, id, function);
    }
    format!(
        "/// Calls a macro with a line for each function: its linkage, id, name and parameters.
        #[doc(hidden)] #[macro_export]
        macro_rules! for_each_function {{ ($apply:ident) => {{ $apply! {{ {listing} }} }} }}
        pub(crate) const EXPORTED: &[u16] = &{exported:?};
        impl Dispatch {{ {methods} }}\n"
    )
}

/// As `a0: T, a1: U, `.
pub fn parameters(function: &Function, type_name: impl Fn(&Type) -> String) -> String {
    let param = |(index, ty)| format!("a{index}: {}, ", type_name(ty));
    function.params.iter().map(|param| &param.ty).enumerate().map(param).collect()
}

/// As `a0, a1, `.
pub fn arguments(function: &Function) -> String {
    (0..function.params.len()).map(|index| format!("a{index}, ")).collect()
}

/// The type that carries a parameter unchanged.
pub fn register(table: &Table, ty: &Type) -> String {
    match ty {
        Type::Scalar(Scalar::Number(repr @ (Repr::F32 | Repr::F64))) => primitive(*repr),
        Type::Struct(name) => format!("ByValue<{}>", table.find_struct(name).1.size),
        _ => "u64".to_owned(),
    }
}

pub fn primitive(repr: Repr) -> String {
    format!("{repr:?}").to_lowercase()
}

/// The type that hooks see.
pub fn typed(table: &Table, ty: &Type) -> String {
    match ty {
        Type::Scalar(Scalar::Handle(_)) => "Handle".to_owned(),
        Type::Scalar(Scalar::Address) => "*mut c_void".to_owned(),
        Type::Scalar(scalar) => primitive(scalar.repr()),
        Type::Pointer(direction, pointee) => {
            let target = match &**pointee {
                Pointee::One(element @ Type::Scalar(_))
                | Pointee::Many(element @ Type::Scalar(_), _) => typed(table, element),
                Pointee::Properties(_) => "u64".to_owned(),
                Pointee::Status => "i32".to_owned(),
                _ => "c_void".to_owned(),
            };
            format!("*{} {target}", if *direction == Direction::In { "const" } else { "mut" })
        }
        _ => register(table, ty),
    }
}

/// A `u32` expression for the API's error for a function that is not there.
pub fn unsupported(api: Api) -> &'static str {
    match api {
        Api::OpenCl => "(opencl_sys::CL_INVALID_OPERATION as u32)",
        Api::LevelZero => "ze_sys::ZE_RESULT_ERROR_UNSUPPORTED_FEATURE",
        Api::Media => "(xputrace_format::media::status::UNSUPPORTED as u32)",
    }
}

/// Where OpenCL's `errcode_ret` is among the parameters.
pub fn status_parameter(function: &Function) -> Option<usize> {
    let is_status = |ty: &Type| matches!(ty, Type::Pointer(_, to) if **to == Pointee::Status);
    function.params.iter().position(|param| is_status(&param.ty))
}

fn method(table: &Table, id: usize, function: &Function) -> String {
    let (name, params, arguments) =
        (&function.name, parameters(function, |ty| typed(table, ty)), arguments(function));
    let code = unsupported(function.api);
    let (returns, missing) = match (&function.returns, function.api) {
        (Returns::Nothing, _) => ("()".to_owned(), String::new()),
        (Returns::Status, Api::OpenCl | Api::Media) => ("i32".to_owned(), format!("{code} as i32")),
        (Returns::Status, Api::LevelZero) => ("u32".to_owned(), code.to_string()),
        (Returns::Value(scalar), _) => {
            let report = status_parameter(function)
                .map(|at| format!("if !a{at}.is_null() {{ *a{at} = {code} as i32; }}"));
            (
                typed(table, &Type::Scalar(scalar.clone())),
                format!("{} std::mem::zeroed()", report.unwrap_or_default()),
            )
        }
    };
    let guard = match (tables::opencl_slot(table, name), function.params.first()) {
        (Some(slot @ ..64), Some(first)) if typed(table, &first.ty) == "Handle" => {
            format!(".filter(|_| !opencl::gaps::is_gap(a0, {slot}))")
        }
        _ => String::new(),
    };
    format!(
        "#[inline] pub(crate) unsafe fn {name}(&self, {params}) -> {returns} {{ unsafe {{
            match self.known({id}){guard} {{
                Some(real) => transmute::<_, unsafe extern \"C-unwind\" fn({params}) -> {returns}>(real)({arguments}),
                None => {{ {missing} }}
            }}
        }} }}\n"
    )
}

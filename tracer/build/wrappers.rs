//! Emits the one shape that every wrapper has: record the entry, call, record the exit.

use xputrace_schema::{
    Answer, Api, Direction, Function, Length, Pointee, Repr, Returns, Role, Scalar, Type,
};

use crate::signatures::{
    arguments, parameters, primitive, register, status_parameter, unsupported,
};
use crate::{Table, hooks, layouts, overrides};

/// `ZE_RESULT_NOT_READY` and `MFX_WRN_IN_EXECUTION`.
const NOT_READY: u32 = 1;

pub fn emit(table: &Table) -> String {
    let wrapper = |(id, function)| {
        Wrapper { table, function, before: String::new(), contents: String::new() }.emit(id)
    };
    table.functions().enumerate().map(wrapper).collect()
}

/// The stored word for the value in the register `name`, whose upper bits may hold anything.
pub fn word(name: &str, ty: &Type) -> String {
    match ty {
        Type::Scalar(Scalar::Number(Repr::F32 | Repr::F64)) => format!("({name}.to_bits() as u64)"),
        Type::Scalar(scalar) => format!("({name} as {} as u64)", primitive(scalar.repr())),
        _ => name.to_owned(),
    }
}

/// A parameter's register and type.
pub fn parameter<'f>(function: &'f Function, name: &str) -> Option<(String, &'f Type)> {
    let index = function.params.iter().position(|param| param.name == name)?;
    Some((format!("a{index}"), &function.params[index].ty))
}

struct Wrapper<'t> {
    table: &'t Table,
    function: &'t Function,
    /// Statements between the entry and the call.
    before: String,
    /// Statements that store what pointers lead to.
    contents: String,
}

impl Wrapper<'_> {
    fn emit(mut self, id: usize) -> String {
        let (table, function) = (self.table, self.function);
        if let Returns::Value(scalar) = &function.returns {
            self.contents +=
                &format!("out.word({});", word("result", &Type::Scalar(scalar.clone())));
        }
        let mut entry = String::new();
        for (index, param) in function.params.iter().enumerate() {
            let name = format!("a{index}");
            if param.ty.fits_a_word() {
                entry += &format!("{}, ", word(&name, &param.ty));
            }
            self.add_contents(&name, &param.name, &param.ty);
        }

        if let (Role::Wait, Some((list, _))) = (function.role, parameter(function, "event_list")) {
            self.before += &format!("call.awaits({list}, {});", self.value("num_events"));
        }

        let code = unsupported(function.api);
        let (status, missing) = match (status_parameter(function), &function.returns) {
            (Some(at), _) => {
                self.before += &format!(
                    "let mut own_status = 0_u32; let a{at} = if a{at} == 0 {{ &raw mut own_status as u64 }} else {{ a{at} }};"
                );
                (
                    format!("(a{at} as *const u32).read_unaligned()"),
                    format!("{{ (a{at} as *mut u32).write_unaligned({code}); 0 }}"),
                )
            }
            (None, Returns::Status) => ("result as u32".to_owned(), format!("{code} as u64")),
            (None, _) => ("0".to_owned(), "0".to_owned()),
        };
        let tag = match (function.role, function.api) {
            (Role::Poll, _) => "Tag::PollExit".to_owned(),
            // A wait with no time to wait in is a poll.
            (Role::Wait, Api::LevelZero | Api::Media) => {
                format!("if status == {NOT_READY} {{ Tag::PollExit }} else {{ Tag::Exit }}")
            }
            _ => "Tag::Exit".to_owned(),
        };
        let (name, params, arguments) =
            (&function.name, parameters(function, |ty| register(table, ty)), arguments(function));
        let first = hooks::listed(crate::metrics::FIRST, function).unwrap_or_default();
        let hooks_before = hooks::before(table, function);
        self.before += &hooks_before;
        let call = hooks::call(table, function, &format!("real({arguments})"), &status);
        let (after, before, contents) =
            (hooks::after(table, function), &self.before, &self.contents);
        let hooks = format!("{hooks_before}{call}{after}");
        let bypass = match (function.role, function.api) {
            _ if hooks == format!("real({arguments})") => "gate.is_shut()",
            (Role::Wait | Role::Poll, Api::OpenCl | Api::LevelZero) => "gate.is_at_rest()",
            _ => "false",
        };
        let needs_time = hooks.contains("context,") || hooks.contains("(context");
        let (enter, exit) = match overrides::is_frequent(function) {
            true => ("enter_by(gate, ", "exit"),
            false => ("enter_compactly(", "exit_compactly"),
        };
        format!(
            "#[inline(never)]
            pub unsafe extern \"C-unwind\" fn {name}({params} next: &'static Dispatch) -> u64 {{ unsafe {{
                let real = next.function({id});
                {first}
                let gate = Gate::of({id});
                if gate != Gate::OPEN && {{ crate::recorder::rarely(); {bypass} }} && let Some(real) = real {{
                    return transmute::<_, unsafe extern \"C-unwind\" fn({params}) -> u64>(real)({arguments});
                }}
                let call = Call::{enter}{id}, [{entry}], {needs_time});
                let context = Context {{ next, function: {id}, call, route: None }};
                {before}
                let result: u64 = match real {{
                    Some(real) => {{
                        let real = transmute::<_, unsafe extern \"C-unwind\" fn({params}) -> u64>(real);
                        {call}
                    }}
                    None => {missing},
                }};
                let status: u32 = {status};
                let ticks = call.{exit}({id}, {tag}, status, #[inline(always)] |out| {{ {contents} }});
                {after}
                result
            }} }}\n"
        )
    }

    fn sibling(&self, name: &str) -> (String, &Type) {
        parameter(self.function, name)
            .unwrap_or_else(|| panic!("{} has no parameter {name}", self.function.name))
    }

    fn value(&self, name: &str) -> String {
        let (register, ty) = self.sibling(name);
        word(&register, ty)
    }

    /// The name of the register that points to a count, and the count's type.
    fn count_pointer(&self, name: &str) -> (String, Repr) {
        if let (register, Type::Pointer(_, to)) = self.sibling(name)
            && let Pointee::One(Type::Scalar(count)) = &**to
        {
            return (register, count.repr());
        }
        panic!("{}: {name} does not point to a count", self.function.name)
    }

    /// An expression for the length of what `array` points to. It may read outputs.
    fn length(&mut self, array: &str, length: &Length) -> String {
        match length {
            Length::Fixed(count) => count.to_string(),
            Length::Value(name) => self.value(name),
            Length::Dimensions(name) => format!("{}.min(3)", self.value(name)),
            Length::Updated(name) => {
                let (count, repr) = self.count_pointer(name);
                let read = format!("capture::read_integer({count}, {}).unwrap_or(0)", repr.size());
                self.before +=
                    &format!("let {array}_capacity = if {array} == 0 {{ 0 }} else {{ {read} }};");
                format!("if {array} == 0 {{ 0 }} else {{ {array}_capacity.min({read}) }}")
            }
            Length::Returned { capacity, count } => {
                let ((count, repr), capacity) = (self.count_pointer(count), self.value(capacity));
                // Without the count, stale bytes of the program's buffer would pass for output.
                self.before += &format!(
                    "let mut {array}_count = 0_u64; let {count}_given = {count};
                    let {count} = if {count} == 0 && {array} != 0 {{ &raw mut {array}_count as u64 }} else {{ {count} }};"
                );
                format!(
                    "if {array} == 0 {{ 0 }} else {{ {capacity}.min(({count} as *const {}).read_unaligned() as u64) }}",
                    primitive(repr)
                )
            }
        }
    }

    fn add_contents(&mut self, register: &str, name: &str, ty: &Type) {
        let (table, function) = (self.table, self.function);
        let layout = |ty| layouts::layout(table, ty, &function.name, &[]);
        let (direction, pointee) = match ty {
            Type::Scalar(_) => return,
            Type::Pointer(direction, pointee) => (direction, &**pointee),
            by_value => {
                self.contents +=
                    &format!("out.in_place((&raw const {register}).cast(), {});", layout(by_value));
                return;
            }
        };
        // The program gave no pointer for a count that we asked for in its place.
        let address = if self.is_returned_count(name) {
            format!("{register}_given")
        } else {
            register.to_owned()
        };
        let statement = match pointee {
            Pointee::Status => return,
            Pointee::One(element) => match self.plain_fields(element) {
                Some(fields) => format!("out.numbers({address}, {}, {fields})", layout(element)),
                None => format!("out.many({address}, {}, 1)", layout(element)),
            },
            Pointee::Many(element, length) => {
                let count = self.length(register, length);
                match parameter(function, "event").filter(|_| name == "event_wait_list") {
                    Some((event, _)) => {
                        self.before += &format!(
                            "let overwritten = capture::Overwritten::before_call({register}, {count}, {event});"
                        );
                        format!("out.wait_list({register}, {count}, overwritten)")
                    }
                    None => format!("out.many({register}, {}, {count})", layout(element)),
                }
            }
            Pointee::Text => format!("out.text({register}, u64::MAX)"),
            Pointee::SizedText(size) => {
                format!("out.text({register}, {})", self.length(register, size))
            }
            Pointee::Properties(_) => format!("out.properties({register})"),
            Pointee::KernelArgument(size) => {
                format!("out.kernel_argument({register}, {})", self.length(register, size))
            }
            Pointee::Answer { query, capacity, size } => {
                let size = self.length(
                    register,
                    &Length::Returned { capacity: capacity.clone(), count: size.clone() },
                );
                let (query, known) = (self.value(query), self.known_answers(query));
                format!(
                    "if {register} != 0 && matches!({query}, {known}) {{ out.bytes({register}, {size}) }} else {{ out.not_read() }}"
                )
            }
            Pointee::Digest(size) => {
                format!("out.digest({register}, {})", self.length(register, size))
            }
            Pointee::Digests { count, lengths } => {
                let sizes = lengths.as_deref().map_or("0".to_owned(), |name| self.value(name));
                format!("out.digests({register}, {}, {sizes})", self.length(register, count))
            }
            Pointee::Chain => format!("out.chain({register}, {})", layouts::chain(&function.name)),
        };
        self.contents += &match direction {
            Direction::In => format!("{statement};"),
            Direction::Out if function.api == Api::Media => {
                let has_outputs = crate::media::has_outputs(&function.name);
                format!("if {has_outputs} {{ {statement} }} else {{ out.not_read() }}")
            }
            Direction::Out => {
                format!("if out.succeeded() {{ {statement} }} else {{ out.not_read() }}")
            }
        };
    }

    fn is_returned_count(&self, name: &str) -> bool {
        self.function.params.iter().any(|param| match &param.ty {
            Type::Pointer(_, to) => match &**to {
                Pointee::Many(_, Length::Returned { count, .. })
                | Pointee::SizedText(Length::Returned { count, .. })
                | Pointee::Answer { size: count, .. } => count == name,
                _ => false,
            },
            _ => false,
        })
    }

    /// The number of fields of a struct that is nothing but `u32`s.
    fn plain_fields(&self, ty: &Type) -> Option<usize> {
        let Type::Struct(name) = ty else { return None };
        let fields = &self.table.find_struct(name).1.fields;
        let is_plain = |(index, field): (u32, &xputrace_schema::Field)| {
            field.offset == 4 * index && field.ty == Type::Scalar(Scalar::Number(Repr::U32))
        };
        (0..).zip(fields).all(is_plain).then_some(fields.len())
    }

    /// A pattern for the queries whose answers are stored. One that we do not know may give code.
    fn known_answers(&self, query: &str) -> String {
        let mut values = vec![u64::MAX.to_string()];
        if let (_, Type::Scalar(Scalar::Enum(_, name))) = self.sibling(query) {
            let constants = self.table.find_enum(name).constants.iter();
            let stored = constants
                .filter(|constant| !matches!(constant.answer, None | Some(Answer::Withheld)));
            values.extend(stored.map(|constant| constant.value.to_string()));
        }
        values.join(" | ")
    }
}

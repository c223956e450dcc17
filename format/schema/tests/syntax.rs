use xputrace_schema::*;

/// Between them, these lines use every part of the grammar.
const LINES: &[&str] = &[
    "enum empty {  }",
    "enum limits { LOW = -9223372036854775808, ONE = 1, HIGH = 0x7fffffffffffffff }",
    "enum info { A = 0 -> text, B = 1 -> withheld, C = 2 -> bool(u32), D = -3 -> many(u64) }",
    "struct plain size 8 { a@0: i8, b@1: u8, c@2: i16, d@4: f32 }",
    "struct desc size 80 stype 0x1f { pNext@8: in chain, name@16: chars(32), id@48: bytes(16) }",
    "struct nested size 64 { grid@0: array(array(struct(plain), 2), 3), wide@48: f64 }",
    "fn nothing(); cl extension other",
    "fn create(p: in properties(keys), e: out status) -> handle(cl_mem); cl exported allocate",
    "fn get(v: out answer(query, capacity, size)) -> status; cl exported poll",
    "fn build(a: in digest(n), b: in digests(n), c: in digests(2, sizes)); ze exported compile",
    "fn set(v: in argument(size), s: in text, t: out text(updated(p))) -> address; ze exported free",
    "fn run(g: in many(u64, dimensions(n)), e: out many(i32, returned(n, p))); cl exported submit",
    "fn wait(e: enum(u16, a), f: flags(i64, b), t: out in text) -> status; ze extension wait",
    "fn keywords(in: in many(u32, updated), text: in text(dimensions)); ze exported other",
    "table zeGetTable { first, -, third }",
];

fn error_of(line: &str) -> String {
    line.parse::<Entry>().unwrap_err().to_string()
}

#[test]
fn every_construct_prints_as_it_was_read() {
    for line in LINES {
        assert_eq!(line.parse::<Entry>().unwrap().to_string(), *line);
    }
}

#[test]
fn a_function_is_read_whatever_its_spacing() {
    let line = "  fn f ( ids :out many( address,returned(n , got) ) )->status ;cl exported wait\r";
    let length = Length::Returned { capacity: "n".into(), count: "got".into() };
    let pointee = Pointee::Many(Type::Scalar(Scalar::Address), length);
    let expected = Function {
        name: "f".into(),
        api: Api::OpenCl,
        linkage: Linkage::Exported,
        role: Role::Wait,
        params: vec![Param {
            name: "ids".into(),
            ty: Type::Pointer(Direction::Out, Box::new(pointee)),
        }],
        returns: Returns::Status,
    };
    assert_eq!(line.parse(), Ok(Entry::Function(expected)));
}

#[test]
fn a_constant_may_use_all_64_bits() {
    let entry: Entry = "enum e { ALL = 0xffffffffffffffff }".parse().unwrap();
    assert_eq!(entry.to_string(), "enum e { ALL = -1 }");
}

#[test]
fn a_table_skips_comments_and_counts_their_lines() {
    let table = "# comment\n\ntable a { b }\n  # another\n";
    assert_eq!(parse_table(table).unwrap().len(), 1);
    let error = parse_table(&format!("{table}table c ( d )")).unwrap_err();
    assert_eq!(error.to_string(), "line 5: expected `{` at column 9");
}

#[test]
fn errors_say_what_was_expected_and_where() {
    assert_eq!(error_of("fn f(a: int)"), "expected a type at column 9");
    assert_eq!(error_of("table t { a } b"), "expected the end of the line at column 15");
    assert_eq!(error_of("struct s size 4294967296 { }"), "expected a number in range at column 15");
    assert_eq!(
        error_of("enum e { A = -9223372036854775809 }"),
        "expected a number in range at column 15"
    );
}

#[test]
fn deep_nesting_is_refused() {
    for opener in ["in ", "array(", "out many("] {
        let line = format!("fn f(a: {}", opener.repeat(1_000_000));
        assert!(error_of(&line).contains("nested less deeply"));
    }
}

#[test]
fn a_truncated_line_is_refused() {
    for line in LINES {
        for end in 0..line.len() {
            assert!(line[..end].parse::<Entry>().is_err(), "{}", &line[..end]);
        }
    }
}

#[test]
fn a_damaged_line_is_refused_or_round_trips() {
    for line in LINES {
        for at in 0..line.len() {
            for damage in ["", " ", "(", ")", ",", "-", "9", "x", "é", "\0"] {
                let damaged = format!("{}{damage}{}", &line[..at], &line[at + 1..]);
                if let Ok(entry) = damaged.parse::<Entry>() {
                    assert_eq!(entry.to_string().parse(), Ok(entry));
                }
            }
        }
    }
}

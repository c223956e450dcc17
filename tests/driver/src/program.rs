//! The text format of modules, which README.md describes.

use std::ffi::CString;

use crate::config::parse_number;
use crate::meter::Counts;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Behaviour {
    Nothing,
    Busy,
    Add,
    Scale,
    Increment,
    Hold,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Parameter {
    Buffer,
    Nanoseconds,
    Float,
}

/// The most parameters that a behaviour has.
pub const MAX_PARAMETERS: usize = 3;

impl Behaviour {
    pub fn parameters(self) -> &'static [Parameter] {
        use Parameter::*;
        match self {
            Self::Nothing => &[],
            Self::Busy => &[Nanoseconds],
            Self::Add => &[Buffer, Buffer, Buffer],
            Self::Scale => &[Buffer, Float],
            Self::Increment | Self::Hold => &[Buffer],
        }
    }
}

#[derive(Clone, Debug)]
pub struct Definition {
    pub name: CString,
    pub behaviour: Behaviour,
    pub least_ns: u64,
    pub argument_count: u32,
    pub simd_width: u32,
    pub spill_bytes: u32,
    pub private_bytes: u32,
    pub local_bytes: u32,
    /// What metrics count for each work item.
    pub counts: Counts,
}

#[derive(Default)]
pub struct Program {
    pub kernels: Vec<Definition>,
    pub build_ns: u64,
    pub log: String,
    pub failed: bool,
}

impl Program {
    pub fn build(source: &[u8]) -> Self {
        let mut program = Self::default();
        // C clients often count the terminator.
        let text = str::from_utf8(source).map(|text| text.trim_end_matches('\0'));
        match text {
            Ok(text) if !text.contains('\0') => {
                for (number, line) in (1..).zip(text.lines()) {
                    if let Err(error) = program.add_line(line.trim()) {
                        program.fail(&format!("line {number}: {error}"));
                    }
                }
            }
            _ => program.fail("the software driver takes modules as text, not binaries"),
        }
        program
    }

    fn fail(&mut self, error: &str) {
        self.failed = true;
        self.log += &format!("error: {error}\n");
    }

    fn add_line(&mut self, line: &str) -> Result<(), String> {
        if let Some(warning) = line.strip_prefix("!warning ") {
            self.log += &format!("warning: {warning}\n");
        } else if let Some(time) = line.strip_prefix("!build-ns ") {
            self.build_ns = number(time.trim())?;
        } else if !line.is_empty() && !line.starts_with('#') {
            let kernel = parse_kernel(line)?;
            if self.kernels.iter().any(|other| other.name == kernel.name) {
                return Err(format!("{:?} is defined twice", kernel.name));
            }
            self.kernels.push(kernel);
        }
        Ok(())
    }
}

/// The source with each line of `changes` in place of the one that begins with the same word.
pub fn amended(source: &[u8], changes: &str) -> Vec<u8> {
    let first_word =
        |line: &[u8]| line.trim_ascii().split(|&byte| byte == b' ').next().map(Vec::from);
    let is_kept = |line: &&[u8]| {
        changes.lines().all(|change| first_word(change.as_bytes()) != first_word(line))
    };
    let lines = changes
        .lines()
        .map(str::as_bytes)
        .chain(source.split(|&byte| byte == b'\n').filter(is_kept));
    Vec::from_iter(lines).join(&b'\n')
}

fn parse_kernel(line: &str) -> Result<Definition, String> {
    let mut words = line.split_whitespace();
    let name = CString::new(words.next().unwrap_or_default()).map_err(|error| error.to_string())?;
    let behaviour = match words.next().ok_or("expected a name and a behaviour")? {
        "nothing" => Behaviour::Nothing,
        "busy" => Behaviour::Busy,
        "add" => Behaviour::Add,
        "scale" => Behaviour::Scale,
        "increment" => Behaviour::Increment,
        "hold" => Behaviour::Hold,
        other => return Err(format!("unknown behaviour `{other}`")),
    };
    let needed = behaviour.parameters().len() as u32;
    let mut kernel = Definition {
        name,
        behaviour,
        least_ns: 0,
        argument_count: if behaviour == Behaviour::Nothing { 8 } else { needed },
        simd_width: 32,
        spill_bytes: 0,
        private_bytes: 0,
        local_bytes: 0,
        counts: match behaviour {
            Behaviour::Add => [0, 1, 0, 8, 4],
            Behaviour::Scale => [0, 1, 0, 4, 4],
            Behaviour::Increment => [0, 0, 0, 4, 4],
            _ => Counts::default(),
        },
    };
    for option in words {
        match option.split_once('=') {
            Some(("ns", value)) => kernel.least_ns = number(value)?,
            Some(("args", value)) => kernel.argument_count = number(value)?,
            Some(("simd", value)) => kernel.simd_width = number(value)?,
            Some(("spill", value)) => kernel.spill_bytes = number(value)?,
            Some(("private", value)) => kernel.private_bytes = number(value)?,
            Some(("local", value)) => kernel.local_bytes = number(value)?,
            Some(("fp16", value)) => kernel.counts[0] = number(value)?,
            Some(("fp32", value)) => kernel.counts[1] = number(value)?,
            Some(("fp64", value)) => kernel.counts[2] = number(value)?,
            Some(("read", value)) => kernel.counts[3] = number(value)?,
            Some(("write", value)) => kernel.counts[4] = number(value)?,
            _ => return Err(format!("unknown option `{option}`")),
        }
    }
    if kernel.argument_count < needed {
        return Err(format!("this behaviour needs {needed} arguments"));
    }
    Ok(kernel)
}

fn number<T: TryFrom<u64>>(text: &str) -> Result<T, String> {
    let number = parse_number(text).and_then(|number| number.try_into().ok());
    number.ok_or_else(|| format!("`{text}` is not a number in range"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_comments_and_a_terminator_are_accepted() {
        let program =
            Program::build(b"# note\n\n_Z1fv busy simd=16 spill=0x80\n!warning spills\n\0");
        assert_eq!((program.failed, &*program.log), (false, "warning: spills\n"));
        let [kernel] = &program.kernels[..] else { panic!("expected one kernel") };
        assert_eq!((&*kernel.name, kernel.simd_width, kernel.spill_bytes), (c"_Z1fv", 16, 128));
    }

    #[test]
    fn the_log_names_every_bad_line() {
        let program = Program::build(b"a fly\nb add args=1\nc nothing\nc nothing");
        assert!(program.failed);
        assert_eq!(
            program.log,
            "error: line 1: unknown behaviour `fly`\n\
             error: line 2: this behaviour needs 3 arguments\n\
             error: line 4: \"c\" is defined twice\n"
        );
    }

    #[test]
    fn spirv_is_refused() {
        assert!(Program::build(b"\x03\x02\x23\x07\0\0\x01\0").failed);
    }
}

//! Models, which are text, and the blobs that they compile to.

use ze_sys::npu::*;

use crate::config::parse_number;

const MAGIC: &str = "software NPU blob\n";
const PROFILED: &str = "!profiled\n";

#[derive(Default)]
pub struct Model {
    pub name: String,
    /// Inputs come first.
    pub arguments: Vec<Argument>,
    pub steps: Vec<Step>,
    pub build_ns: u64,
    pub is_profiled: bool,
}

pub struct Argument {
    pub direction: u32,
    pub name: String,
    pub precision: u32,
    pub shape: Vec<u32>,
    /// What OpenVINO calls its node, and its tensors.
    pub node: String,
    pub tensors: Vec<String>,
}

/// A layer. Its tasks run one after another.
pub struct Step {
    pub name: String,
    pub kind: String,
    /// Engine and nanoseconds.
    pub tasks: Vec<(u32, u64)>,
}

impl Argument {
    pub fn bytes(&self) -> usize {
        let bits = PRECISIONS[self.precision as usize].1 as usize;
        self.shape.iter().fold(bits, |bits, &length| bits.saturating_mul(length as usize)) / 8
    }

    fn parse(direction: u32, words: &[&str]) -> Option<Self> {
        let [name, precision, shape, aliases @ ..] = words else { return None };
        let shape =
            shape.split('x').filter(|length| *length != "-").map(|length| length.parse().ok());
        Some(Self {
            direction,
            name: (*name).to_owned(),
            precision: PRECISIONS.iter().position(|(known, _)| known == precision)? as u32,
            shape: shape.collect::<Option<_>>().filter(|shape: &Vec<_>| shape.len() <= 5)?,
            node: (*aliases.first().unwrap_or(name)).to_owned(),
            tensors: aliases.iter().skip(1).take(32).map(|&name| name.to_owned()).collect(),
        })
    }
}

impl Step {
    pub fn ns(&self) -> u64 {
        self.tasks.iter().map(|task| task.1).sum()
    }

    fn parse(words: &[&str]) -> Option<Self> {
        let [name, kind, tasks @ ..] = words else { return None };
        let task = |word: &&str| {
            let (engine, ns) = word.split_once('=')?;
            let engines = [("dpu", ENGINE_DPU), ("sw", ENGINE_SOFTWARE), ("dma", ENGINE_DMA)];
            Some((
                engines.iter().find(|known| known.0 == engine)?.1,
                ns.parse::<u32>().ok()?.into(),
            ))
        };
        let tasks = tasks.iter().map(task).collect::<Option<_>>()?;
        Some(Self { name: (*name).to_owned(), kind: (*kind).to_owned(), tasks })
    }
}

impl Model {
    /// The error is for the build log.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut model = Self::default();
        for (number, line) in (1..).zip(text.lines()) {
            let words = Vec::from_iter(line.split_whitespace());
            model.add(&words).ok_or_else(|| format!("line {number}: cannot compile `{line}`\n"))?;
        }
        model.arguments.sort_by_key(|argument| argument.direction);
        Ok(model)
    }

    fn add(&mut self, words: &[&str]) -> Option<()> {
        match words {
            [] => {}
            ["model", name] => self.name = (*name).to_owned(),
            ["input", rest @ ..] => self.arguments.push(Argument::parse(ARGUMENT_INPUT, rest)?),
            ["output", rest @ ..] => self.arguments.push(Argument::parse(ARGUMENT_OUTPUT, rest)?),
            ["layer", rest @ ..] => self.steps.push(Step::parse(rest)?),
            ["!build-ns", ns] => self.build_ns = parse_number(ns)?,
            ["!profiled"] => self.is_profiled = true,
            _ => return None,
        }
        Some(())
    }

    pub fn ns(&self) -> u64 {
        self.steps.iter().map(Step::ns).sum()
    }

    /// Anything may follow a zero byte, as weights would.
    pub fn of_blob(blob: &[u8]) -> Option<Self> {
        let text = blob.strip_prefix(MAGIC.as_bytes())?.split(|&byte| byte == 0).next()?;
        Self::parse(str::from_utf8(text).ok()?).ok()
    }
}

pub fn blob_of(text: &str, is_profiled: bool) -> Vec<u8> {
    [MAGIC, if is_profiled { PROFILED } else { "" }, text, "\0"].concat().into_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blob_keeps_the_model_with_inputs_first() {
        let text = "output y f16 2x3\ninput x i4 8\nlayer a Add dma=1 dpu=20";
        let model = Model::of_blob(&blob_of(text, true)).unwrap();
        assert!(model.arguments.iter().map(Argument::bytes).eq([4, 12]));
        assert_eq!((model.ns(), model.is_profiled), (21, true));
    }
}

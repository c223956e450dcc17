//! The user's table of what each kernel does, as a spreadsheet saves it or a person types it.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use csv::{ReaderBuilder, StringRecord, Trim};

use crate::probe::roofs::Precision;

const EXAMPLE: &str = "kernel,operations,bytes,per";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Per {
    Launch,
    WorkItem,
}

#[derive(Debug, PartialEq)]
pub struct Row {
    pub kernel: String,
    pub operations: f64,
    pub bytes: f64,
    pub per: Per,
    pub precision: Precision,
}

#[derive(Default)]
pub struct Table(pub Vec<Row>);

/// Where each column is. A count's heading may say what it is per.
struct Columns {
    kernel: usize,
    counts: [(usize, Option<Per>); 2],
    per: Option<usize>,
    precision: Option<usize>,
    width: usize,
}

/// Without case, spaces or punctuation.
fn plain(text: &str) -> String {
    text.to_lowercase().chars().filter(|c| c.is_alphanumeric()).collect()
}

fn per(text: &str) -> Option<Per> {
    let text = plain(text);
    match text.strip_prefix("per").unwrap_or(&text).trim_end_matches('s') {
        "launch" | "launche" | "call" => Some(Per::Launch),
        "workitem" | "item" | "thread" => Some(Per::WorkItem),
        _ => None,
    }
}

fn precision(text: &str) -> Result<Precision> {
    Ok(match plain(text).as_str() {
        "" | "single" | "float" | "fp32" | "f32" | "sp" => Precision::Single,
        "double" | "fp64" | "f64" | "dp" => Precision::Double,
        "half" | "fp16" | "f16" | "hp" => Precision::Half,
        _ => bail!("the precision is {text:?}; write half, single or double"),
    })
}

/// Where semicolons or tabs part the cells, a comma or a point may be the decimal mark.
fn number(text: &str, delimiter: u8) -> Result<f64> {
    let bare = text.replace(|c: char| c.is_whitespace() || "_'’".contains(c), "");
    let is_grouped = |digits: &str, mark| {
        let (first, rest) = digits.split_once(mark).unwrap_or_default();
        let is_group =
            |group: &str| group.len() == 3 && group.bytes().all(|it| it.is_ascii_digit());
        (1..=3).contains(&first.len()) && !first.starts_with('0') && rest.split(mark).all(is_group)
    };
    let spelled = match bare.rfind([',', '.']).map(|at| (&bare[..at], bare.as_bytes()[at] as char))
    {
        None => bare.clone(),
        Some((whole, last)) if whole.contains(last) && is_grouped(&bare, last) => {
            bare.replace(last, "")
        }
        Some((whole, last)) => {
            let other = if last == ',' { '.' } else { ',' };
            ensure!(
                !is_grouped(&bare, last) || (last, delimiter) == ('.', b','),
                "{text:?} can be read in two ways; leave out a thousands mark, or add a 0 to the decimals"
            );
            let bare =
                if is_grouped(whole, other) { bare.replace(other, "") } else { bare.clone() };
            bare.replace(last, ".")
        }
    };
    let number = spelled.parse().ok().filter(|number| (0.0..1e30).contains(number));
    number.with_context(|| format!("{text:?} is not a count; write it as 24, 0.5 or 2e9"))
}

impl Columns {
    /// `None` unless the record has the headings.
    fn of(record: &StringRecord) -> Option<Self> {
        // Without its stroke, FLOP/s would pass for a count.
        let heading = |text: &str| plain(&text.replace("/s", " a second"));
        let headings = Vec::from_iter(record.iter().map(heading));
        let named = |names: &[&str]| headings.iter().position(|it| names.contains(&it.as_str()));
        let count = |names: &[&str]| {
            headings.iter().enumerate().find_map(|(index, heading)| {
                let mut rests = names.iter().filter_map(|name| heading.strip_prefix(name));
                rests.find_map(|rest| {
                    (rest.is_empty() || per(rest).is_some()).then(|| (index, per(rest)))
                })
            })
        };
        Some(Self {
            kernel: named(&["kernel", "kernelname", "name"])?,
            counts: [count(&["operations", "ops", "flops", "flop"])?, count(&["bytes"])?],
            per: named(&["per"]),
            precision: named(&["precision"]),
            width: record.len(),
        })
    }

    /// `None` for a row whose counts have yet to be filled in.
    fn row(&self, record: &StringRecord, delimiter: u8) -> Result<Option<Row>> {
        let cell = |index: Option<usize>| index.and_then(|it| record.get(it)).unwrap_or_default();
        let [operations, bytes] = self.counts.map(|(index, _)| cell(Some(index)));
        if operations.is_empty() && bytes.is_empty() {
            return Ok(None);
        }
        ensure!(
            record.iter().skip(self.width).all(str::is_empty),
            "it has more cells than the headings; put quotes round a name or number with a comma"
        );
        let (kernel, said) = (cell(Some(self.kernel)), cell(self.per));
        ensure!(!kernel.is_empty(), "it names no kernel");
        ensure!(
            said.is_empty() || per(said).is_some(),
            "per is {said:?}; write launch or work-item"
        );
        let mut all = self.counts.iter().map(|(_, per)| *per).chain([per(said)]).flatten();
        let per = all
            .next()
            .context("it does not say what it counts per; write launch or work-item under per")?;
        ensure!(
            all.all(|other| other == per),
            "it counts both per launch and per work-item; choose one"
        );
        let [operations, bytes] = [number(operations, delimiter)?, number(bytes, delimiter)?];
        ensure!(
            operations + bytes > 0.0,
            "both counts are zero; leave them empty if they are unknown"
        );
        let precision = precision(cell(self.precision))?;
        Ok(Some(Row { kernel: kernel.into(), operations, bytes, per, precision }))
    }
}

impl Table {
    pub fn read(file: &Path) -> Result<Self> {
        let read = || Self::parse(&encoding_rs::UTF_8.decode(&std::fs::read(file)?).0);
        read().with_context(|| format!("cannot read the counts in {}", file.display()))
    }

    fn parse(text: &str) -> Result<Self> {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let is_rule = |line: &str| line.chars().all(|it| "|-:=+ ".contains(it));
        let lines = (1..).zip(text.lines());
        let lines = lines.filter(|(_, line)| !line.trim_start().starts_with('#') && !is_rule(line));
        let cells = |line: &str, delimiter| {
            let mut builder = ReaderBuilder::new();
            builder.delimiter(delimiter).has_headers(false).trim(Trim::All);
            // People type a space before an opening quote.
            let line = line
                .replace(&format!("{} \"", delimiter as char), &format!("{}\"", delimiter as char));
            builder.from_reader(line.as_bytes()).records().next()?.ok()
        };
        let headings = |line| {
            b",;\t|".iter().find_map(|&mark| Some((Columns::of(&cells(line, mark)?)?, mark)))
        };
        let (mut layout, mut rows) = (None, Vec::<Row>::new());
        for (number, line) in lines {
            if let Some(found) = headings(line) {
                layout = Some(found);
            } else if let Some((columns, delimiter)) = &layout
                && let Some(record) = cells(line, *delimiter)
            {
                let row = || {
                    let other = b",;\t".iter().find(|&&mark| {
                        cells(line, mark).is_some_and(|it| it.len() >= columns.width)
                    });
                    ensure!(
                        record.len() > 1 || other.is_none(),
                        "its cells are not parted as the headings are"
                    );
                    let row = columns.row(&record, *delimiter)?;
                    let earlier =
                        row.as_ref().and_then(|row| rows.iter().find(|it| it.kernel == row.kernel));
                    ensure!(
                        earlier.is_none() || earlier == row.as_ref(),
                        "its kernel has other counts above; keep one row"
                    );
                    Ok(row.filter(|_| earlier.is_none()))
                };
                let row = row().with_context(|| format!("line {number}"))?;
                rows.extend(row);
            }
        }
        ensure!(layout.is_some(), "no line has the headings; begin with {EXAMPLE}");
        Ok(Self(rows))
    }

    /// A C++ kernel may be named without its parameters.
    pub fn row_of(&self, kernel: &str) -> Option<&Row> {
        let is_short =
            |row: &&Row| kernel.strip_prefix(&row.kernel).is_some_and(|it| it.starts_with('('));
        self.0.iter().find(|row| row.kernel == kernel).or_else(|| self.0.iter().find(is_short))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_reads_the_same_however_it_is_spelled() {
        let spellings = [
            "kernel,operations,bytes,per\n\"f<a, b>\",2.5,1200000,work-item",
            "Counts\r\n\r\nKernel name; FLOPs ;Bytes;Per;Note\r\n;;;\r\nf<a, b>;2,5;1.200.000;Work items;x\r\ng;;;",
            "| kernel | FLOP/s | FLOP | bytes | per |\n|---|--:|--:|--:|---|\n| f<a, b> | 9 | 2.5 | 1.2e6 | item |",
            "# mine\rbytes/item\tname\tops per work-item\r1.2E+06\tf<a, b>\t2.5",
            "bytes, kernel, operations, per, precision\n\"1,200,000.00\", \"f<a, b>\", 2.500, item, FP32,,",
        ];
        let (kernel, precision) = ("f<a, b>".to_owned(), Precision::Single);
        let row = [Row { kernel, operations: 2.5, bytes: 1.2e6, per: Per::WorkItem, precision }];
        for text in spellings {
            assert_eq!(Table::parse(text).unwrap().0, row, "{text}");
        }
    }

    #[test]
    fn what_is_unclear_is_refused_with_its_line() {
        for (rows, complaint) in [
            ("f,\"1,024\",8,launch", "line 2: \"1,024\" can be read in two ways"),
            ("f,1,024,8,launch", "line 2: it has more cells"),
            ("f,2,8", "line 2: it does not say what it counts per"),
            ("f,2,8,group", "line 2: per is \"group\""),
            ("f,-2,8,launch", "line 2: \"-2\" is not a count"),
            ("f,NaN,8,launch", "line 2: \"NaN\" is not a count"),
            ("f,2,,launch", "line 2: \"\" is not a count"),
            ("f;2;8;launch", "line 2: its cells are not parted"),
            ("f,2,8,launch\n\nf,3,8,launch", "line 4: its kernel has other counts"),
        ] {
            let error = format!("{:#}", Table::parse(&format!("{EXAMPLE}\n{rows}")).err().unwrap());
            assert!(error.starts_with(complaint), "{error}");
        }
        assert!(Table::parse("kernel;operations;bytes;per\nf;1.024;8;launch").is_err());
        assert!(Table::parse("kernel,gflops,bytes,per\nf,1,8,launch").is_err());
    }
}

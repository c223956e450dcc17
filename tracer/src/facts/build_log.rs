//! Makes a compiler's log fit for a trace: short, and without the source that it quotes.

/// A note must fit in one record, even if each byte of its texts has to be escaped.
const MAX_BYTES: usize = 16 << 10;

pub(super) fn for_the_trace(log: &[u8], keeps_source: bool) -> String {
    let log = String::from_utf8_lossy(log.split(|&byte| byte == 0).next().unwrap_or_default());
    bounded(if keeps_source { log.into_owned() } else { without_source(&log) }.trim())
}

/// Cuts out the middle, since the error that ended a build comes after all its warnings.
pub(super) fn bounded(text: &str) -> String {
    if text.len() <= MAX_BYTES {
        return text.to_owned();
    }
    let boundary = |from| (from..).find(|&at| text.is_char_boundary(at)).unwrap_or(from);
    let (head, tail) = (boundary(MAX_BYTES / 2), boundary(text.len() - MAX_BYTES / 2));
    format!("{}\n[{} bytes left out]\n{}", &text[..head], tail - head, &text[tail..])
}

/// Clang quotes a line, marks it in the next, and may suggest a replacement in a third. From
/// version 17 on it puts a gutter before all three.
fn without_source(log: &str) -> String {
    let lines: Vec<_> = log.lines().collect();
    let is_marks_at = |index: usize| lines.get(index).is_some_and(|line| is_marks(line));
    let is_quotation = |index: usize, line: &str| {
        let is_suggestion = index > 0 && is_marks_at(index - 1) && line.starts_with([' ', '\t']);
        has_gutter(line) || is_marks(line) || is_marks_at(index + 1) || is_suggestion
    };
    let kept = lines.iter().enumerate().filter(|(index, line)| !is_quotation(*index, line));
    Vec::from_iter(kept.map(|(_, line)| *line)).join("\n")
}

fn is_marks(line: &str) -> bool {
    line.contains(['^', '~']) && line.chars().all(|c| c.is_whitespace() || "^~.".contains(c))
}

fn has_gutter(line: &str) -> bool {
    line.trim_start().trim_start_matches(|c: char| c.is_ascii_digit()).trim_start().starts_with('|')
}

#[cfg(test)]
mod tests {
    use super::*;

    const DIAGNOSTICS: &str = "1:2:9: error: expected ';'\n1:3:1: warning: unused\n1 error.";

    #[test]
    fn quoted_source_goes_and_diagnostics_stay() {
        let plain = "1:2:9: error: expected ';'\n  x = 42\n        ^\n        ;\n\
                     1:3:1: warning: unused\na + secret;\n~ ^ ~~~~~~\n1 error.\n\0";
        let with_gutter = "1:2:9: error: expected ';'\n    2 |   x = 42\n      |         ^\n\
                           1:3:1: warning: unused\n12345 | a + secret;\n      | ~ ^\n1 error.";
        for log in [plain, with_gutter] {
            assert_eq!(for_the_trace(log.as_bytes(), false), DIAGNOSTICS);
            assert!(for_the_trace(log.as_bytes(), true).contains("a + secret;"));
        }
    }

    #[test]
    fn a_long_log_keeps_both_its_ends() {
        let log = format!("first!{}last", "€".repeat(MAX_BYTES));
        let kept = for_the_trace(log.as_bytes(), false);
        assert!(kept.starts_with("first!") && kept.ends_with("last") && kept.contains("left out"));
        assert!(kept.len() < MAX_BYTES + 64);
    }
}

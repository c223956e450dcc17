//! The marks, such as `[in]` and `[range(0, n)]`, that begin the comment of a parameter or field.

use xputrace_schema::Direction;

#[derive(Debug, PartialEq)]
pub struct Marks {
    pub direction: Direction,
    pub range: Option<Range>,
}

#[derive(Debug, PartialEq)]
pub enum Range {
    /// As many elements as this sibling says.
    Value(String),
    /// As many elements as the number that this sibling points to.
    Behind(String),
}

impl Marks {
    /// `None` without a direction, and with any mark that is not understood: it may be a length.
    pub fn read(comment: &str) -> Option<Marks> {
        let text: String = comment.split_whitespace().collect();
        let (mut direction, mut range) = (None, None);
        let mut rest = text.as_str();
        while let Some((mark, after)) = rest.strip_prefix('[').and_then(|s| s.split_once(']')) {
            match mark {
                "in" => direction = direction.or(Some(Direction::In)),
                "out" | "in,out" => direction = Some(Direction::Out),
                "optional" | "release" => {}
                _ => range = Some(Range::read(mark)?),
            }
            rest = after;
        }
        direction.map(|direction| Marks { direction, range })
    }
}

impl Range {
    fn read(mark: &str) -> Option<Range> {
        let (_, end) = mark.strip_prefix("range(")?.strip_suffix(')')?.split_once(',')?;
        let name = end.trim_start_matches('*');
        if !name.chars().all(|c| c.is_ascii_alphanumeric()) {
            return None;
        }
        let range = if name == end { Range::Value } else { Range::Behind };
        Some(range(name.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_with_out_wins_over_in() {
        let expected =
            Marks { direction: Direction::Out, range: Some(Range::Behind("pCount".into())) };
        let marks = Marks::read(" [in][out][optional][range(0, *pCount)] words [in]");
        assert_eq!(marks, Some(expected));
    }

    #[test]
    fn doubtful_marks_give_nothing() {
        for comment in ["", "[optional]", "[out][*pCount]", "[in][range(0, a * b)]"] {
            assert_eq!(Marks::read(comment), None, "{comment}");
        }
    }
}

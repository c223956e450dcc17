//! One thing that is wrong, with all that is needed to put it right.

use std::fmt::Display;

use serde::Serialize;

use crate::probe::Failure;

pub const HANGS: &str = "hangs";
pub const REPORT_IT: &str = "report it, with the output of `xputrace doctor --thorough --json`";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// Something that is installed does not work.
    Broken,
    Warning,
}

#[derive(Clone, PartialEq, Serialize)]
pub struct Finding {
    pub severity: Severity,
    pub kind: &'static str,
    pub looked_for: String,
    #[serde(rename = "where")]
    pub place: String,
    pub cause: String,
    pub fix: String,
}

/// What was looked for, and where.
#[derive(Clone)]
pub struct Search(String, String);

impl Search {
    pub fn new(looked_for: impl Display, place: impl Display) -> Self {
        Self(looked_for.to_string(), place.to_string())
    }

    pub fn broken(&self, kind: &'static str, cause: impl Display, fix: impl Display) -> Finding {
        let (Self(looked_for, place), cause, fix) =
            (self.clone(), cause.to_string(), fix.to_string());
        Finding { severity: Severity::Broken, kind, looked_for, place, cause, fix }
    }

    /// `why` is a cause, and as a rule a semicolon and a remedy.
    pub fn explained(&self, kind: &'static str, why: &str) -> Finding {
        let (cause, fix) = why.rsplit_once("; ").unwrap_or((why, REPORT_IT));
        self.broken(kind, cause, fix)
    }

    /// For a child that did not do its task.
    pub fn failed(&self, failure: &Failure, fix: impl Display) -> Finding {
        match failure {
            Failure::Hung { .. } => {
                self.broken(HANGS, failure, format!("{fix}; if it is only slow, raise --timeout"))
            }
            Failure::Died { .. } => self.broken("crashes", failure, fix),
            Failure::Refused(_) => self.broken("fails", failure, fix),
        }
    }

    /// For a child that does its task only if it is not traced.
    pub fn tracer_fault(&self, failure: &Failure) -> Finding {
        self.broken("tracer_fault", format!("it works untraced, but traced, {failure}"), REPORT_IT)
    }
}

impl Finding {
    pub fn broken_if(self, is_broken: bool) -> Self {
        Self { severity: if is_broken { Severity::Broken } else { Severity::Warning }, ..self }
    }

    pub fn lesser(self) -> Self {
        self.broken_if(false)
    }
}

/// The command that installs a package, which is given by its names in Debian and in Fedora.
pub fn install([debian, fedora]: [&str; 2]) -> String {
    if std::path::Path::new("/etc/redhat-release").exists() {
        format!("sudo dnf install {fedora}")
    } else {
        format!("sudo apt install {debian}")
    }
}

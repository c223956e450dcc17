//! Runs scripts of Level Zero calls. `tests/clients/level_zero_script` has their language.

use std::path::PathBuf;

use xputrace::model::Untimed;
use xputrace_tests::{Sandbox, product};

use super::truth::{Verdict, compare};

#[must_use]
pub struct Script {
    text: String,
    variables: Vec<(String, String)>,
    is_recent: bool,
}

pub fn script(text: impl Into<String>) -> Script {
    Script { text: text.into(), variables: Vec::new(), is_recent: false }
}

impl Script {
    /// Sets one of the software driver's variables, named without its prefix.
    pub fn driver(mut self, name: &str, value: impl ToString) -> Self {
        self.variables.push((format!("ZE_SOFTWARE_{name}"), value.to_string()));
        self
    }

    /// Sets one of the tracer's.
    pub fn setting(mut self, name: &str, value: impl ToString) -> Self {
        self.variables.push((format!("XPUTRACE_{name}"), value.to_string()));
        self
    }

    /// It needs functions that the system's loader may lack, so by default it uses no loader.
    pub fn recent(self) -> Self {
        Self { is_recent: true, ..self }
    }

    #[track_caller]
    pub fn run(self) -> Verdict {
        let library = match super::other_loader() {
            None if self.is_recent => product().software_driver.clone(),
            _ => PathBuf::from("libze_loader.so.1"),
        };
        let sandbox = Sandbox::new();
        std::fs::write(sandbox.path().join("script"), self.text).unwrap();
        let mut program = sandbox.command(env!("CARGO_BIN_EXE_level-zero-script"));
        program.arg(library).arg("script");
        program.env("ZE_ENABLE_VALIDATION_LAYER", "1").env("ZE_ENABLE_PARAMETER_VALIDATION", "1");
        for (name, value) in &self.variables {
            program.env(name, value);
        }
        compare(&sandbox, &mut program).0
    }

    /// All of its commands, of which there are `count`, must be timed.
    #[track_caller]
    pub fn times(self, count: usize) {
        self.loses(count, &[]);
    }

    #[track_caller]
    pub fn loses(self, timed: usize, reasons: &[Untimed]) {
        let verdict = self.run();
        assert_eq!((verdict.timed, &verdict.untimed[..], verdict.pending), (timed, reasons, 0));
    }
}

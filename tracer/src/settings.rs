//! The settings of this process, read once from its variables.

use std::sync::LazyLock;

use xputrace_format::settings::Settings;

use crate::calls;
use crate::os::process;

static READ: LazyLock<(Settings, Vec<String>)> = LazyLock::new(|| {
    let mut settings = Settings::default();
    let mistakes = settings.read(std::env::vars_os(), function_names);
    (settings, mistakes)
});

#[inline]
pub fn settings() -> &'static Settings {
    &READ.0
}

fn function_names() -> Vec<&'static str> {
    (0..calls::FUNCTIONS.len()).filter_map(|function| calls::name(function).to_str().ok()).collect()
}

pub(crate) fn say_mistakes() {
    READ.1.iter().for_each(|mistake| process::say(format_args!("{mistake}; it is ignored")));
}

//! The options of the commands that record, made from the table of settings.

#![forbid(unsafe_code)]

use std::ffi::{OsStr, OsString};

use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Command};
use xputrace_format::settings::{Setting, Settings, TABLE};

/// The environment's settings, overridden by the options.
#[derive(Clone)]
pub struct RecordingOptions {
    pub settings: Settings,
    /// The options that were given, as the variables that take them to the library.
    pub(super) variables: Vec<(OsString, OsString)>,
}

fn function_names() -> Vec<&'static str> {
    env!("FUNCTION_NAMES").split(' ').collect()
}

/// Adds our variables among `variables` to `settings`. The error names each that is mistyped.
pub fn read_variables(
    settings: &mut Settings,
    variables: impl IntoIterator<Item = (OsString, OsString)>,
) -> Result<(), String> {
    let mistakes = settings.read(variables, function_names);
    if mistakes.is_empty() { Ok(()) } else { Err(mistakes.join("\n")) }
}

fn argument(setting: &'static Setting) -> Arg {
    let argument = Arg::new(setting.name)
        .long(&*setting.option().leak())
        .short((setting.name == "output").then_some('o'))
        .help(format!("{} [env: {}]", setting.help.trim(), setting.variable()));
    let Some(placeholder) = setting.placeholder else {
        return argument.action(ArgAction::SetTrue);
    };
    let check = |text: OsString| {
        (setting.store)(&mut Settings::default(), &text, function_names).map(|()| text)
    };
    argument
        .value_name(placeholder)
        .value_parser(OsStringValueParser::new().try_map(check))
        .action(if setting.is_list { ArgAction::Append } else { ArgAction::Set })
}

fn given(setting: &Setting, matches: &ArgMatches) -> Option<OsString> {
    if setting.placeholder.is_none() {
        return matches.get_flag(setting.name).then(|| "1".into());
    }
    Some(Vec::from_iter(matches.get_raw(setting.name)?).join(OsStr::new(",")))
}

impl clap::Args for RecordingOptions {
    fn augment_args(command: Command) -> Command {
        command.args(TABLE.iter().map(argument))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for RecordingOptions {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let variable =
            |setting: &Setting| Some((setting.variable().into(), given(setting, matches)?));
        let variables = Vec::from_iter(TABLE.iter().filter_map(variable));
        let inherited =
            std::env::vars_os().filter(|(name, _)| variables.iter().all(|(own, _)| own != name));
        let mut settings = Settings::default();
        read_variables(&mut settings, inherited.chain(variables.clone()))
            .map_err(|mistakes| clap::Error::raw(ErrorKind::InvalidValue, mistakes))?;
        Ok(Self { settings, variables })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|options| *self = options)
    }
}

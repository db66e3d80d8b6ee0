//! Parses the command line together with the TOML file of `--config`. Each key in the file is a flag's name. Its value
//! applies unless the flag or its environment variable is given.

use std::{collections::BTreeSet, env, ffi::OsString, path::PathBuf};

use anyhow::Result;
use clap::{Command, Parser, parser::ValueSource};
use inquest_client::{UsageError, parse_toml};
use inquest_local::files;
use toml::{Table, Value};

/// The id of the flag that names the file.
const FLAG: &str = "config";
const MAX_BYTES: usize = 1 << 20;

/// Parses this process's arguments. `root` is the definition of `P`.
pub(crate) fn parse<P: Parser>(mut root: Command) -> Result<P> {
    let all_matches = root.get_matches_mut();
    let (mut command, mut matches) = (&root, &all_matches);
    while let Some((name, inner)) = matches.subcommand() {
        (command, matches) = (command.find_subcommand(name).unwrap_or(command), inner);
    }
    let Ok(Some(path)) = matches.try_get_one::<PathBuf>(FLAG) else {
        return Ok(P::from_arg_matches(&all_matches)?);
    };
    let invalid = |problem: String| UsageError(format!("{}: {}", files::describe(path), problem.trim()));
    let table: Table = parse_toml(&files::read_text(path, MAX_BYTES)?).map_err(invalid)?;
    let (mut known, mut arguments) = (BTreeSet::new(), Vec::from_iter(env::args_os()));
    collect_settings(&root, false, &mut known);
    for (key, value) in table {
        let flag = key.replace('_', "-");
        if !known.contains(flag.as_str()) {
            return Err(invalid(format!(
                "there is no setting {key:?}; the keys are the flags of `up` and `serve`"
            ))
            .into());
        }
        // One file may configure all services, and each service ignores the settings of the others.
        let Some(argument) = command.get_arguments().find(|it| it.get_long() == Some(&flag)) else {
            continue;
        };
        if matches.value_source(argument.get_id().as_str()).is_none_or(|it| it == ValueSource::DefaultValue) {
            let texts = flag_values(value)
                .ok_or_else(|| invalid(format!("{key} must be a text, a number or a list of them")))?;
            arguments.extend(texts.iter().map(|text| OsString::from(format!("--{flag}={text}"))));
        }
    }
    let first_line =
        |error: clap::Error| error.to_string().lines().next().unwrap_or_default().replace("error:", "");
    Ok(P::try_parse_from(arguments).map_err(|error| invalid(first_line(error)))?)
}

/// Collects the flags that a file may set: those with an environment variable, in any command that has `--config`.
fn collect_settings<'c>(command: &'c Command, is_inherited: bool, flags: &mut BTreeSet<&'c str>) {
    let takes_file = is_inherited || command.get_arguments().any(|it| it.get_id() == FLAG);
    let settings =
        command.get_arguments().filter(|it| takes_file && it.get_env().is_some() && it.get_id() != FLAG);
    flags.extend(settings.filter_map(|it| it.get_long()));
    command.get_subcommands().for_each(|inner| collect_settings(inner, takes_file, flags));
}

/// Converts a TOML value to the values of a repeated flag.
fn flag_values(value: Value) -> Option<Vec<String>> {
    match value {
        Value::String(text) => Some(vec![text]),
        Value::Integer(number) => Some(vec![number.to_string()]),
        Value::Array(values) => {
            values.into_iter().map(flag_values).collect::<Option<Vec<_>>>().map(|all| all.concat())
        }
        _ => None,
    }
}

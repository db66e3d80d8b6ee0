//! A TOML file of settings. Each key is a flag's name, and counts unless the flag or its variable is given.

use std::{collections::BTreeSet, env, ffi::OsString, path::PathBuf};

use anyhow::Result;
use clap::{Command, Parser, parser::ValueSource};
use toml::{Table, Value};

use crate::{WrongCall, input};

/// The id of the flag that names the file.
const FLAG: &str = "config";
const MAX_BYTES: usize = 1 << 20;

pub(crate) fn parse<P: Parser>() -> Result<P> {
    let mut whole = P::command();
    let all_matches = whole.get_matches_mut();
    let (mut command, mut matches) = (&whole, &all_matches);
    while let Some((name, inner)) = matches.subcommand() {
        (command, matches) = (command.find_subcommand(name).unwrap_or(command), inner);
    }
    let Ok(Some(path)) = matches.try_get_one::<PathBuf>(FLAG) else {
        return Ok(P::from_arg_matches(&all_matches)?);
    };
    let wrong = |problem: String| WrongCall(format!("{}: {}", input::describe(path), problem.trim()));
    let table: Table = read_toml(&input::read_text(path, MAX_BYTES)?).map_err(wrong)?;
    let (mut known, mut arguments) = (BTreeSet::new(), Vec::from_iter(env::args_os()));
    collect_settings(&whole, false, &mut known);
    for (key, value) in table {
        let flag = key.replace('_', "-");
        if !known.contains(flag.as_str()) {
            return Err(wrong(format!(
                "there is no setting {key:?}; the keys are the flags of `up` and `serve`"
            ))
            .into());
        }
        // One file may serve all services, of which each takes its own settings.
        let Some(argument) = command.get_arguments().find(|it| it.get_long() == Some(&flag)) else {
            continue;
        };
        if matches.value_source(argument.get_id().as_str()).is_none_or(|it| it == ValueSource::DefaultValue) {
            let texts = texts(value)
                .ok_or_else(|| wrong(format!("{key} must be a text, a number or a list of them")))?;
            arguments.extend(texts.iter().map(|text| OsString::from(format!("--{flag}={text}"))));
        }
    }
    let first_line =
        |error: clap::Error| error.to_string().lines().next().unwrap_or_default().replace("error:", "");
    Ok(P::try_parse_from(arguments).map_err(|error| wrong(first_line(error)))?)
}

/// The flags of the commands that take a file.
fn collect_settings<'c>(command: &'c Command, is_inherited: bool, flags: &mut BTreeSet<&'c str>) {
    let takes_file = is_inherited || command.get_arguments().any(|it| it.get_id() == FLAG);
    let settings =
        command.get_arguments().filter(|it| takes_file && it.get_env().is_some() && it.get_id() != FLAG);
    flags.extend(settings.filter_map(|it| it.get_long()));
    command.get_subcommands().for_each(|inner| collect_settings(inner, takes_file, flags));
}

fn texts(value: Value) -> Option<Vec<String>> {
    match value {
        Value::String(text) => Some(vec![text]),
        Value::Integer(number) => Some(vec![number.to_string()]),
        Value::Array(values) => {
            values.into_iter().map(texts).collect::<Option<Vec<_>>>().map(|all| all.concat())
        }
        _ => None,
    }
}

/// The error names the line, but does not quote it: it may hold a password.
pub(crate) fn read_toml<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, String> {
    toml::from_str(text).map_err(|error| match error.span().and_then(|span| text.get(..span.start)) {
        Some(before) => format!("line {}: {}", before.matches('\n').count() + 1, error.message()),
        None => error.message().to_owned(),
    })
}

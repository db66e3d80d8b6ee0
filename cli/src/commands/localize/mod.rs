//! `inquest localize`: ranks spectra from files, with no server.

mod interactive;
pub(super) mod ranking;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use inquest_localize_engine::{ReadError, Spectra, Talk, read_spectra};
use inquest_proto::v1::RankedElement;
use serde_json::{Value, json};

use self::ranking::{Formula, Method, TABLE_ROWS};
use crate::{
    WrongCall,
    output::{Output, note, plain},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A matrix and a spectra file, or a GZoltar folder
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// The score to start from
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    formula: Formula,
    /// How labels change the list
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    method: Method,
    /// How many elements to print [default: 20, and all with --json]
    #[arg(long, value_name = "N", value_parser = crate::input::count)]
    top: Option<usize>,
    /// Read `clean NAME`, `faulty NAME`, `undo` and `quit` from standard input, and rank again after each
    #[arg(long)]
    interactive: bool,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    if args.interactive && args.inputs.iter().any(|input| input == Path::new("-")) {
        return Err(
            WrongCall("--interactive reads labels from standard input, so no INPUT can be -".into()).into()
        );
    }
    let spectra = Arc::new(read(&args.inputs)?);
    let talk = Talk::new(
        spectra,
        inquest_localize::formula(args.formula.into()),
        inquest_localize::rules(args.method.into()),
    );
    let list =
        List { talk, top: args.top.unwrap_or(if out.is_json() { usize::MAX } else { TABLE_ROWS }), out };
    list.show(&[])?;
    if args.interactive { interactive::run(list) } else { Ok(()) }
}

/// Reads the spectra that the user named, and warns of what will make their ranking weak.
pub(super) fn read(inputs: &[PathBuf]) -> Result<Spectra> {
    let spectra = read_spectra(inputs).map_err(|error| match error {
        ReadError::WrongInputs { .. } => anyhow::Error::from(WrongCall(error.to_string())),
        error => error.into(),
    })?;
    spectra.warnings().iter().for_each(|warning| note(format!("warning: {warning}")));
    Ok(spectra)
}

/// A ranking, and how much of it is printed.
struct List {
    talk: Talk,
    top: usize,
    out: Output,
}

impl List {
    fn show(&self, changes: &[String]) -> Result<()> {
        let elements = self.elements();
        self.out.show(&to_json(&elements, changes), || {
            let spectra = self.talk.spectra();
            let heading = if changes.is_empty() && self.talk.labels().is_empty() {
                let (failing, passing) = (spectra.failing_tests().len(), spectra.passing_count());
                format!("Elements: {}. Tests: {failing} failing, {passing} passing.", spectra.names().len())
            } else {
                changes.iter().map(|change| plain(change)).collect::<Vec<_>>().join("\n")
            };
            format!("{heading}\n\n{}", ranking::table(&elements))
        })
    }

    /// A program that drives the session waits for one answer to each line, so it gets the list too.
    fn refuse(&self, problem: &str) -> Result<()> {
        note(format!("error: {problem}"));
        if !self.out.is_json() {
            return Ok(());
        }
        let mut answer = to_json(&self.elements(), &[]);
        answer["error"] = problem.into();
        self.out.show(&answer, String::new)
    }

    fn elements(&self) -> Vec<RankedElement> {
        let element = |row| inquest_localize::ranked_element(self.talk.spectra(), row);
        self.talk.top(self.top).iter().map(element).collect()
    }
}

/// Every key is present even when it is zero, which protobuf's JSON form does not promise.
fn to_json(elements: &[RankedElement], changes: &[String]) -> Value {
    let element = |element: &RankedElement| {
        json!({
            "name": element.name,
            "score": element.score,
            "failingCount": element.failing_count,
            "passingCount": element.passing_count,
            "indistinguishableCount": element.indistinguishable_count,
        })
    };
    json!({ "elements": elements.iter().map(element).collect::<Vec<_>>(), "changes": changes })
}

//! Replays TALK on spectra with known faults, and compares the inspections with a reference.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use inquest_localize_engine::{Formula, Rules, Session};

use super::faults::{self, Fault, inspections};

/// The reference's columns of inspections, and the rules that each stands for.
const METHODS: [(&str, Rules); 4] = [
    ("static", Rules::NONE),
    ("r1", Rules { root_cause: true, focus: false }),
    ("r2", Rules { root_cause: false, focus: true }),
    ("r1r2", Rules::BOTH),
];

/// The expected inspections for each method, by set, fault and formula.
type Reference = BTreeMap<(String, String), Vec<(Formula, Vec<usize>)>>;

#[derive(Default)]
struct Costs {
    faults: usize,
    percent_sums: [f64; METHODS.len()],
}

pub(super) fn run(directory: &Path) -> Result<()> {
    let mut costs: BTreeMap<(String, &str), Costs> = BTreeMap::new();
    let (mut compared, mut different) = (0, 0);
    let mut reference = read_reference(&directory.join("reference.csv"))?;
    for Fault { set, name: fault, spectra, elements, .. } in faults::load(directory)? {
        let formulas = reference.remove(&(set.clone(), fault.clone())).unwrap_or_default();
        for (formula, expected) in formulas {
            let cost = costs.entry((set.clone(), formula.name())).or_default();
            cost.faults += 1;
            for (index, (method, rules)) in METHODS.into_iter().enumerate() {
                let inspected =
                    inspections(&mut Session::new(spectra.clone(), formula, rules), &[&elements])?;
                cost.percent_sums[index] += 100.0 * inspected as f64 / spectra.names().len() as f64;
                compared += 1;
                if inspected != expected[index] {
                    different += 1;
                    println!(
                        "{fault}, {formula}, {method}: {inspected} inspections, not {}",
                        expected[index]
                    );
                }
            }
        }
    }
    println!("Mean share of the elements inspected until the first fault, in percent:\n");
    println!("| set | faults | formula | static | R1 | R2 | R1+R2 |\n|---|--:|---|--:|--:|--:|--:|");
    for ((set, formula), Costs { faults, percent_sums }) in costs {
        let means = percent_sums.map(|sum| format!("{:.2}", sum / faults as f64));
        println!("| {set} | {faults} | {formula} | {} |", means.join(" | "));
    }
    println!("\n{} of {compared} runs equal the reference.", compared - different);
    ensure!(reference.is_empty(), "{} faults of the reference have no spectra", reference.len());
    ensure!(different == 0, "{different} runs differ from the reference");
    Ok(())
}

/// Reads the rows whose tie-breaking rule is `order`, which is the rule that Inquest uses.
fn read_reference(path: &Path) -> Result<Reference> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    let mut lines = text.lines();
    let header = lines.next().unwrap_or_default();
    let mut reference = Reference::new();
    for line in lines {
        let row: BTreeMap<&str, &str> = header.split(',').zip(line.split(',')).collect();
        let field = |name| row.get(name).copied().with_context(|| format!("no {name} in the row {line:?}"));
        if field("ties")? == "order" {
            let expected =
                METHODS.iter().map(|(method, _)| Ok(field(method)?.parse()?)).collect::<Result<_>>()?;
            let fault = (field("set")?.to_owned(), field("fault")?.to_owned());
            reference.entry(fault).or_default().push((field("formula")?.parse()?, expected));
        }
    }
    ensure!(!reference.is_empty(), "{} has no row for the tie rule `order`", path.display());
    Ok(reference)
}

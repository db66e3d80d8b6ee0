//! Loads spectra with known faults, and simulates a user who looks for the faults.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use inquest_localize_engine::{Label, LabelKind, Session, Spectra, read_spectra};

pub(super) struct Fault {
    pub(super) set: String,
    pub(super) name: String,
    pub(super) spectra: Arc<Spectra>,
    /// The faulty elements. The fault is found when any one of them is inspected.
    pub(super) elements: Vec<u32>,
}

/// For each set, the number of inspections for each fault, and that number as a percentage of the elements.
#[derive(Default)]
pub(super) struct Costs(BTreeMap<String, Vec<(usize, f64)>>);

/// Loads all faults that have a failing test.
pub(super) fn load(directory: &Path) -> Result<Vec<Fault>> {
    let mut faults = Vec::new();
    for set in directories(directory)? {
        for directory in directories(&set)? {
            let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let spectra = Arc::new(read_spectra(std::slice::from_ref(&directory), &[])?.spectra);
            let named = fs::read_to_string(directory.join("faults"))
                .with_context(|| format!("no faults in {}", directory.display()))?;
            let elements = named.lines().filter_map(|name| spectra.find(name.trim())).collect();
            faults.push(Fault { set: name(&set), name: name(&directory), spectra, elements });
        }
    }
    faults.retain(|fault| fault.spectra.require_failure().is_ok());
    Ok(faults)
}

fn directories(parent: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(parent).with_context(|| format!("cannot list {}", parent.display()))?;
    let mut directories: Vec<PathBuf> =
        entries.flatten().map(|entry| entry.path()).filter(|path| path.is_dir()).collect();
    directories.sort();
    Ok(directories)
}

/// Counts the inspections of a user who labels the top element correctly in each round, until every fault is found.
pub(super) fn inspections(session: &mut Session, faults: &[&[u32]]) -> Result<usize> {
    let is_found =
        |session: &Session, fault: &[u32]| session.faults().iter().any(|row| fault.contains(&row.element));
    while !faults.iter().all(|fault| is_found(session, fault)) {
        inspect(session, faults)?;
    }
    Ok(session.labels().len())
}

/// Labels the top element correctly.
pub(super) fn inspect(session: &mut Session, faults: &[&[u32]]) -> Result<Label> {
    let Some(element) = session.top(1).pop().map(|row| row.element) else {
        bail!("a fault is not an element of its spectra")
    };
    let is_faulty = faults.iter().any(|fault| fault.contains(&element));
    let label = Label { element, kind: if is_faulty { LabelKind::Faulty } else { LabelKind::Clean } };
    session.label(&[label])?;
    Ok(label)
}

impl Fault {
    pub(super) fn program(&self) -> &str {
        self.name.split('-').next().unwrap_or_default()
    }
}

impl Costs {
    pub(super) fn add(&mut self, fault: &Fault, inspections: usize) {
        let share = 100.0 * inspections as f64 / fault.spectra.names().len() as f64;
        self.0.entry(fault.set.clone()).or_default().push((inspections, share));
    }

    pub(super) fn print(&self, what: &str) {
        let set = |(set, costs): (&String, &Vec<(usize, f64)>)| {
            let mean = costs.iter().map(|cost| cost.1).sum::<f64>() / costs.len() as f64;
            format!(
                "{set} {mean:5.2} ({} of {})",
                costs.iter().filter(|cost| cost.0 <= 5).count(),
                costs.len()
            )
        };
        println!("{what:<28} {}", self.0.iter().map(set).collect::<Vec<_>>().join("   "));
    }
}

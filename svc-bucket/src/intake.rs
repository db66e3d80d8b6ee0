//! Takes reports and labels from the bus.

use std::collections::{HashMap, hash_map::Entry};
use std::sync::Arc;

use inquest_bucket_engine::{Classification, OwnPackages, Rules};
use inquest_mappings::Need;
use inquest_platform::{Group, Result, Txn};
use inquest_proto::internal::v1::{Work, work::Item};
use inquest_proto::names::{ProgramName, ProjectName};

use crate::records::{Grouping, Stored};
use crate::{Service, desk::Desk, symbols};

/// Counts as many of the waiting messages as suit one transaction.
pub(crate) fn take_group(service: &Service, txn: &mut Txn, group: &mut Group<'_>) -> Result<()> {
    let mut desks = Desks { service, open: HashMap::new() };
    let mut classifier = Classifier { service, known: HashMap::new() };
    let prepare = move |work: Work| Ok((classifier.classify(&work)?, work));
    group.take_prepared(prepare, |(classification, Work { item }), cause| {
        match item {
            Some(Item::Report(accepted)) => {
                let program = accepted.report.as_ref().map_or("", |report| &report.program);
                let desk = desks.of(txn, &accepted.project, program)?;
                match classification {
                    Some((classification, unmet)) => {
                        _ = symbols::count_final(txn, desk, accepted, &classification, &unmet, &cause)?;
                    }
                    None => symbols::count_or_queue(service, txn, desk, accepted, &cause)?,
                }
            }
            Some(Item::Hits(batch)) => {
                let desk = desks.of(txn, &batch.project, &batch.program)?;
                batch
                    .labels
                    .into_iter()
                    .try_for_each(|hits| desk.take_hits(txn, hits, batch.receive_time, &cause))?;
            }
            None => return Err(inquest_platform::Error::Invalid("this kind of work is unknown".into())),
        }
        Ok(desks.open.values().map(Desk::fullness).sum::<f64>() < 1.0)
    })?;
    desks.open.into_values().try_for_each(|desk| desk.close(txn))
}

/// Classifies reports ahead of the desks. Rules and symbols cannot change meanwhile, since the caller is the one writer.
struct Classifier<'s> {
    service: &'s Service,
    /// Each program's rules and packages.
    known: HashMap<ProgramName, (Option<Arc<Rules>>, OwnPackages)>,
}

impl Classifier<'_> {
    /// `None` for labels, and for a report that symbols may change now. Beside the classification are the
    /// mappings that may change it later.
    fn classify(&mut self, work: &Work) -> Result<Option<(Classification, Vec<Need>)>> {
        let Some(Item::Report(accepted)) = &work.item else { return Ok(None) };
        let Some(symbols::FinalTrace { trace, unmet }) = symbols::final_trace(&self.service.store, accepted)?
        else {
            return Ok(None);
        };
        let program = accepted.report.as_ref().map_or("", |report| &report.program);
        let (rules, packages) = match self.known.entry(ProjectName::new(&accepted.project)?.program(program)?)
        {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let store = &self.service.store;
                let packages = Grouping::load(store, place.key(), Grouping::ID)?.unwrap_or_default().own();
                let rules = self.service.rules.of(store, place.key().project())?;
                place.insert((rules, packages))
            }
        };
        Ok(Some((rules.as_deref().unwrap_or_else(|| Rules::built_in()).classify_in(&trace, packages), unmet)))
    }
}

struct Desks<'s> {
    service: &'s Service,
    open: HashMap<ProgramName, Desk>,
}

impl Desks<'_> {
    fn of(&mut self, txn: &Txn, project: &str, program: &str) -> Result<&mut Desk> {
        Ok(match self.open.entry(ProjectName::new(project)?.program(program)?) {
            Entry::Occupied(desk) => desk.into_mut(),
            Entry::Vacant(place) => {
                let desk = Desk::open(self.service, txn, place.key())?;
                place.insert(desk)
            }
        })
    }
}

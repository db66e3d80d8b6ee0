//! Takes reports and labels from the bus.

use std::collections::{HashMap, hash_map::Entry};

use inquest_platform::{Group, Result, Txn};
use inquest_proto::internal::v1::{Work, work::Item};
use inquest_proto::names::{ProgramName, ProjectName};

use crate::{Service, desk::Desk, symbols};

/// Counts as many of the waiting messages as suit one transaction.
pub(crate) fn take_group(service: &Service, txn: &mut Txn, group: &mut Group<'_>) -> Result<()> {
    let mut desks = Desks { service, open: HashMap::new() };
    while desks.open.values().map(Desk::fullness).sum::<f64>() < 1.0
        && let Some((Work { item }, cause)) = group.take()?
    {
        match item {
            Some(Item::Report(accepted)) => {
                let program = accepted.report.as_ref().map_or("", |report| &report.program);
                let desk = desks.of(txn, &accepted.project, program)?;
                symbols::take(service, txn, desk, accepted, &cause)?;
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
    }
    desks.open.into_values().try_for_each(|desk| desk.close(txn))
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

//! Opens investigations for the buckets that were waiting for a build or for the hourly budget.

use std::cmp::Reverse;
use std::collections::HashSet;

use inquest_platform::{Result, Txn};
use inquest_proto::names::ProgramName;
use inquest_proto::v1::investigation::Trigger;

use super::policy;
use crate::buckets::{Followups, UnitOfWork, commit};
use crate::{Service, ranking, records};

/// Spends the remaining hourly budget on the waiting buckets of one project's programs. Regressions come first, then
/// spikes, then new buckets, each ordered by hits.
pub(crate) fn open_for_waiting(service: &Service, txn: &mut Txn, programs: &[ProgramName]) -> Result<()> {
    let Some(project) = programs.first().map(ProgramName::project) else { return Ok(()) };
    if policy::budget_if_available(service, txn, project)?.is_none() {
        return Ok(());
    }
    let mut waiting = Vec::new();
    for program in programs {
        let names = txn.scan::<String>(&records::build_names(program))?;
        let registered: HashSet<u32> = names.iter().map(|(_, name)| ranking::hash(name)).collect();
        let waiting_rows = |rows: &ranking::Rows| {
            let has_build = |row: &ranking::Row| row.build_names().any(|name| registered.contains(&name));
            let rows = rows.iter().filter(|(_, row)| row.trigger != Trigger::Unspecified && has_build(row));
            rows.map(|(id, row)| (Reverse((row.trigger, row.count)), program, *id)).collect::<Vec<_>>()
        };
        let found = service
            .ranking
            .each(|name, rows| (name == program && !names.is_empty()).then(|| waiting_rows(rows)));
        waiting.extend(found.into_iter().flatten());
    }
    waiting.sort();
    for (_, program, id) in waiting {
        if policy::budget_if_available(service, txn, project)?.is_none() {
            break;
        }
        let (work, mut followups) = (UnitOfWork::open(txn, program, service.now())?, Followups::default());
        followups.candidates.insert(id);
        commit(service, txn, work, followups)?;
    }
    Ok(())
}

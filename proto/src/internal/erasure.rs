//! The scope of an erasure, and the checks for which internal messages it applies to.

use prost::Message;

use super::v1::{AcceptedReport, AdviceBatch, ErasureRecord, ProjectChange, Work, work::Item};
use crate::{
    Timestamp,
    names::{NameError, ProgramName, Programs, ProjectName},
    v1::{erasure::Kind, report::Origin},
};

impl ErasureRecord {
    /// The erasure's resource name.
    pub fn name(&self) -> &str {
        self.erasure.as_ref().map_or("", |erasure| &erasure.name)
    }

    /// Whether a service has anything to erase. After a restore, only the restored services do.
    pub fn applies_to(&self, service: &str) -> bool {
        self.services.is_empty() || self.services.iter().any(|it| it == service)
    }
}

/// What is to be erased, within a project.
#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    /// A user, by the keyed hash of the user's id.
    User(u64),
    /// A sample, by its report's id.
    Sample(String),
    /// A bucket, by its program and its id.
    Bucket(ProgramName, String),
    /// One program, or the whole project.
    Whole(Programs),
}

/// Everything that an erasure applies to.
#[derive(Clone, Debug)]
pub struct ErasureScope {
    pub project: ProjectName,
    pub target: Target,
    /// When the erasure was requested. Reports that are received later are new data.
    pub time: Timestamp,
    /// The program and the id of each resource that is erased together with the target.
    pub dependents: Vec<(ProgramName, String)>,
}

impl ErasureScope {
    pub fn of(record: &ErasureRecord) -> Result<Self, NameError> {
        let erasure = record.erasure.clone().unwrap_or_default();
        let (project, _) = ProjectName::parse_child(&erasure.name, "erasures")?;
        let malformed = || NameError::Form { name: erasure.target.clone(), form: "a target".into() };
        let target = match erasure.kind() {
            Kind::User => Target::User(u64::from_str_radix(&erasure.target, 16).map_err(|_| malformed())?),
            Kind::Sample => Target::Sample(erasure.target.clone()),
            Kind::Bucket => {
                let (program, id) = ProgramName::parse_child(&erasure.target, "buckets")?;
                Target::Bucket(program, id)
            }
            Kind::Program => Target::Whole(Programs::One(ProgramName::parse(&erasure.target)?)),
            Kind::Project => Target::Whole(Programs::All(project.clone())),
            Kind::Unspecified => return Err(malformed()),
        };
        let dependent = |name: &String| Ok((ProgramName::of(name)?, crate::names::id_of(name)));
        let dependents = record.dependents.iter().map(dependent).collect::<Result<_, NameError>>()?;
        Ok(Self { project, target, time: erasure.create_time.unwrap_or_default(), dependents })
    }

    /// The programs that are erased completely, if any.
    pub fn whole(&self) -> Option<&Programs> {
        match &self.target {
            Target::Whole(programs) => Some(programs),
            _ => None,
        }
    }

    pub fn is_whole_project(&self) -> bool {
        matches!(self.target, Target::Whole(Programs::All(_)))
    }

    /// Whether a report of the project is the erased sample, or comes from the erased user.
    pub fn selects(&self, report_id: &str, user_hash: u64, receive_time: Option<Timestamp>) -> bool {
        let is_target = match &self.target {
            Target::User(hash) => *hash == user_hash,
            Target::Sample(id) => id == report_id,
            Target::Bucket(..) | Target::Whole(_) => false,
        };
        is_target
            && receive_time.is_none_or(|it| (it.seconds, it.nanos) <= (self.time.seconds, self.time.nanos))
    }

    /// Whether an encoded [`Work`] must be erased. Work that also holds other users' hits is erased only if
    /// `is_handled`.
    pub fn covers_work(&self, work: &[u8], is_handled: bool) -> bool {
        match Work::decode(work).ok().and_then(|work| work.item) {
            Some(Item::Report(accepted)) => self.covers_report(&accepted, is_handled),
            Some(Item::Hits(batch)) => {
                let mut hits = batch.labels.iter().flat_map(|label| &label.hits);
                let has_user = hits.any(|hit| self.target == Target::User(hit.user_hash));
                self.covers_program(&batch.project, &batch.program, is_handled)
                    || (is_handled && has_user && batch.project == self.project.id())
            }
            None => false,
        }
    }

    /// Whether the encoded input of a task is an [`AcceptedReport`] that is to be erased.
    pub fn covers_task(&self, input: &[u8]) -> bool {
        AcceptedReport::decode(input).is_ok_and(|accepted| self.covers_report(&accepted, false))
    }

    /// Like [`ErasureScope::covers_work`], for an encoded [`AdviceBatch`].
    pub fn covers_advice(&self, advice: &[u8], is_handled: bool) -> bool {
        AdviceBatch::decode(advice).is_ok_and(|batch| {
            let mut labels = batch.labels.iter().filter_map(|advice| advice.label.as_ref());
            labels.any(|label| self.covers_program(&batch.project, &label.program, is_handled))
        })
    }

    /// Whether an encoded [`ProjectChange`] is to be erased.
    pub fn covers_project_change(&self, change: &[u8]) -> bool {
        self.is_whole_project()
            && ProjectChange::decode(change).is_ok_and(|it| it.project == self.project.id())
    }

    fn covers_report(&self, accepted: &AcceptedReport, is_handled: bool) -> bool {
        let Some(report) = accepted.report.as_ref().filter(|_| accepted.project == self.project.id()) else {
            return false;
        };
        // The input of a generated crash may be derived from an erased input.
        let is_derived = report.origin() == Origin::Generated
            && self.dependents.iter().any(|(program, _)| program.id() == report.program);
        self.selects(&accepted.report_id, accepted.user_hash, accepted.receive_time)
            || self.covers_program(&accepted.project, &report.program, is_handled)
            || (is_derived && is_handled)
    }

    /// Whether a message about this program must be erased. A message does not name its bucket, so erasing a bucket
    /// erases all handled messages of its program.
    fn covers_program(&self, project: &str, program: &str, is_handled: bool) -> bool {
        project == self.project.id()
            && match &self.target {
                Target::Whole(Programs::All(_)) => true,
                Target::Whole(Programs::One(own)) => own.id() == program,
                Target::Bucket(own, _) => is_handled && own.id() == program,
                Target::User(_) | Target::Sample(_) => false,
            }
    }
}

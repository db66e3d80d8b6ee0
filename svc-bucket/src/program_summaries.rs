//! Lists the summaries of a project's programs, most hits first.
//!
//! Sorting them means reading every program's record, so the list for the first page is cached for the later pages.
//! That also stops a program from moving between pages while a client reads them.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use inquest_platform::{Page, Result, Store, lock};
use inquest_proto::names::{ProgramName, ProjectName};
use inquest_proto::v1::{ListProgramSummariesResponse, ProgramSummary};

use crate::records::{Program, Stored};
use crate::{present, ranking::Ranking};

const VERSIONS_IN_A_SUMMARY: usize = 50;
const LIFETIME: Duration = Duration::from_secs(60);

type List = Arc<[ProgramSummary]>;

/// Caches each project's latest list that has more than one page, with the time when it was built.
#[derive(Default)]
pub(crate) struct ProgramLists(Mutex<HashMap<ProjectName, (Instant, List)>>);

impl ProgramLists {
    pub(crate) fn forget(&self, project: &ProjectName) {
        lock(&self.0).remove(project);
    }

    pub(crate) fn page(
        &self,
        store: &Store,
        ranking: &Ranking,
        project: &ProjectName,
        page: Page,
    ) -> Result<ListProgramSummariesResponse> {
        let cached = {
            let mut lists = lock(&self.0);
            lists.retain(|_, (time, _)| time.elapsed() < LIFETIME);
            lists.get(project).filter(|_| !page.is_first()).cloned()
        };
        let (time, list) = match cached {
            Some(cached) => cached,
            None => (Instant::now(), build(store, ranking, project)?),
        };
        let (programs, next_page_token) =
            page.cut_with(list.iter(), |summary| Result::<_>::Ok(summary.clone()))?;
        if !next_page_token.is_empty() {
            lock(&self.0).insert(project.clone(), (time, list));
        }
        Ok(ListProgramSummariesResponse { programs, next_page_token })
    }
}

fn build(store: &Store, ranking: &Ranking, project: &ProjectName) -> Result<List> {
    let sizes = ranking.each(|name, rows| (name.project() == project).then(|| (name.clone(), rows.len())));
    let summaries = sizes.iter().map(|(name, buckets)| summary(store, name, *buckets));
    let mut summaries = summaries.collect::<Result<Vec<_>>>()?;
    summaries.sort_by_key(|summary| Reverse(summary.count));
    Ok(summaries.into())
}

fn summary(store: &Store, name: &ProgramName, buckets: usize) -> Result<ProgramSummary> {
    let Program { record, tally, releases, .. } =
        Program::load(store, name, Program::ID)?.unwrap_or_default();
    Ok(ProgramSummary {
        program: name.id().to_owned(),
        count: tally.count,
        user_count: tally.users.count(),
        bucket_count: buckets as u64,
        unattributed_count: record.unattributed,
        last_seen_time: tally.seen.and_then(|(_, last)| present::time(last)),
        environments: tally.details.breakdown.environments(),
        versions: releases
            .latest_first()
            .into_iter()
            .take(VERSIONS_IN_A_SUMMARY)
            .map(str::to_owned)
            .collect(),
    })
}

//! The frontier: branches with a side that no run has taken, and the inputs that are stored only to reach that side.
//!
//! An input often needs two things at once, such as two keys in one object, although neither adds coverage alone. So
//! among the runs that reach a frontier branch, any new coverage in the rare code around that branch counts as
//! progress.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use fastrand::Rng;
use inquest_symex_runner::{BlockId, Callee, Program};
use inquest_symex_search::draw;

use super::entry::Entry;
use crate::coverage::{Coverage, Footprint};
use crate::direction::{Direction, UNREACHABLE};

/// The unexplored code behind a branch is counted up to this many blocks.
const MAX_UNEXPLORED_BLOCKS: usize = 256;
/// Without this, a branch that one run has just reached would get all the attention.
const SMOOTHING_RUNS: f64 = 200.0;
/// The share of turns that aim for the report. The rest ignore it, because a crash often depends on code far from its
/// stack.
const DIRECTED_SHARE: f64 = 0.45;
const MAX_BRANCH_ENTRIES: usize = 48;

#[derive(Default)]
pub(super) struct Frontier {
    /// The block of each frontier branch, with its weight.
    branches: Vec<(BlockId, f64)>,
    /// The weighted branches that lead to the report's next frame, and the crash line's blocks once they have run.
    directed: Vec<(BlockId, f64)>,
    branch_corpora: HashMap<BlockId, BranchCorpus>,
}

/// The inputs that are stored for one frontier branch, and the coverage seen among the runs that reach it.
#[derive(Default)]
struct BranchCorpus {
    branch_entries: Vec<Arc<Entry>>,
    untraced: Vec<Arc<Entry>>,
    seen: HashSet<(BlockId, u8)>,
}

impl Frontier {
    pub(super) fn refresh(&mut self, program: &Program, coverage: &Coverage, direction: Option<&Direction>) {
        let distances = direction.and_then(|it| it.next_frame(|block| coverage.covers(block)));
        let runs = |block| f64::from(coverage.runs(block)) + SMOOTHING_RUNS;
        let mut marks = vec![BlockId::MAX; program.blocks.len()];
        let mut on_the_way = Vec::new();
        self.branches.clear();
        for (id, block) in (0..).zip(&program.blocks) {
            let untaken = || block.successors.iter().copied().filter(|side| !coverage.covers(*side));
            if block.successors.len() > 1 && coverage.covers(id) && untaken().next().is_some() {
                let unexplored = unexplored_behind(program, coverage, untaken().collect(), &mut marks, id);
                self.branches.push((id, (unexplored as f64).sqrt() / runs(id)));
                let distance = distances.and_then(|it| untaken().map(|side| it[side as usize]).min());
                on_the_way.extend(distance.filter(|it| *it != UNREACHABLE).map(|distance| (id, distance)));
            }
        }
        let site = direction.iter().flat_map(|it| &it.site).filter(|block| coverage.covers(**block));
        let nearest = on_the_way.iter().map(|(_, distance)| *distance).min().unwrap_or(0);
        let weigh = |(id, distance)| (id, f64::from(1 + distance - nearest).powi(-2) / runs(id).sqrt());
        self.directed = site.map(|block| (*block, nearest)).chain(on_the_way).map(weigh).collect();
        let is_listed = |id: &BlockId| {
            self.branches.binary_search_by_key(id, |(id, _)| *id).is_ok()
                || direction.is_some_and(|it| it.site.contains(id))
        };
        self.branch_corpora.retain(|id, _| is_listed(id));
    }

    pub(super) fn choose_branch(&self, rng: &mut Rng) -> Option<BlockId> {
        let list = if !self.directed.is_empty() && rng.f64() < DIRECTED_SHARE {
            &self.directed
        } else {
            &self.branches
        };
        draw(list.iter().map(|(_, weight)| *weight), rng).map(|index| list[index].0)
    }

    pub(super) fn branch_entries(&self, branch: BlockId) -> &[Arc<Entry>] {
        self.branch_corpora.get(&branch).map_or(&[], |branch_corpus| &branch_corpus.branch_entries)
    }

    pub(super) fn take_untraced(&mut self, branch: BlockId) -> Option<Arc<Entry>> {
        self.branch_corpora.get_mut(&branch)?.untraced.pop()
    }

    /// Records a run that reached the branch, and returns whether its coverage is new for that branch.
    pub(super) fn is_new_at(&mut self, branch: BlockId, footprint: &Footprint, coverage: &Coverage) -> bool {
        let seen = &mut self.branch_corpora.entry(branch).or_default().seen;
        let before = seen.len();
        seen.extend(footprint.features().filter(|(block, _)| coverage.is_about_as_rare(*block, branch)));
        seen.len() > before
    }

    pub(super) fn add_entry(&mut self, branch: BlockId, entry: Entry) {
        let (branch_corpus, entry) = (self.branch_corpora.entry(branch).or_default(), Arc::new(entry));
        for list in [&mut branch_corpus.branch_entries, &mut branch_corpus.untraced] {
            if list.len() == MAX_BRANCH_ENTRIES {
                list.remove(0);
            }
            list.push(entry.clone());
        }
    }
}

/// Counts the uncovered blocks that are reachable from `pending`, including through calls and callbacks.
fn unexplored_behind(
    program: &Program,
    coverage: &Coverage,
    mut pending: Vec<BlockId>,
    marks: &mut [BlockId],
    mark: BlockId,
) -> usize {
    let mut count = 0;
    while let Some(id) = pending.pop().filter(|_| count < MAX_UNEXPLORED_BLOCKS) {
        if coverage.covers(id) || std::mem::replace(&mut marks[id as usize], mark) == mark {
            continue;
        }
        count += 1;
        let block = &program.blocks[id as usize];
        pending.extend(&block.successors);
        let callee = if let Some(Callee::Function(callee)) = &block.call { Some(callee) } else { None };
        pending.extend(
            block.references.iter().chain(callee).map(|it| program.functions[*it as usize].blocks.start),
        );
    }
    count
}

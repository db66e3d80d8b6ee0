//! Guides a search towards a reported crash: locates the report's frames in the program, and measures how close a run
//! came to them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use inquest_stacktrace::{Frame, Trace, file_name, short_name};
use inquest_symex_runner::{BlockId, Callee, Program};

use crate::coverage::Footprint;
use crate::report::{LINE_TOLERANCE, Symbols};

const MAX_WAYPOINTS: usize = 32;
const MAX_FRAMES: usize = 12;
/// The search also aims for this many frames of each related stack, such as those that allocated and freed the memory.
const MAX_RELATED_FRAMES: usize = 4;
/// A block is near the crash if it is at most this many branches before the line of one of the innermost frames.
const NEARBY_BRANCHES: u32 = 2;
const NEARBY_FRAMES: usize = 5;
/// Paths are distinguished in the functions of this many innermost frames, except in very large functions.
const WATCHED_FRAMES: usize = 3;
const MAX_WATCHED_BLOCKS: usize = 200;
pub(crate) const UNREACHABLE: u32 = u32::MAX;
/// The distance, in branches, of a call through a pointer. It is high because such a call is unlikely to reach a given
/// function.
const POINTER_CALL_COST: u32 = 12;

/// The distances and targets that guide a search towards one report's crash.
pub(crate) struct Direction {
    /// The report's innermost frame that is in the program.
    pub frame: Frame,
    /// The crash site: the blocks of that frame's line, or the function's entry block if the line is unknown.
    pub site: Vec<BlockId>,
    /// The blocks of each caller's line, and of the lines that allocated and freed the memory.
    waypoints: Vec<Vec<BlockId>>,
    /// For each block, the fewest branches on a path to the crash site. Paths may enter called functions.
    distances: Vec<u32>,
    /// For the innermost frames of each stack, the blocks of the frame's line and each block's distance to them.
    frames: Vec<(Vec<BlockId>, Vec<u32>)>,
    in_crashing_function: Vec<bool>,
    /// The blocks of the functions in which every new path counts as progress.
    watched: Vec<Range<BlockId>>,
    /// The report's frames that are in the program.
    own_frames: Vec<Frame>,
}

impl Direction {
    /// Returns `None` if the program has none of the report's frames.
    pub(crate) fn new(program: &Program, symbols: &Symbols, report: &Trace) -> Option<Self> {
        let locate = |frame: &Frame| {
            symbols.owns(frame).then(|| blocks_of(program, frame)).filter(|blocks| !blocks.is_empty())
        };
        let (frame, site) = report.frames.iter().find_map(|frame| Some((frame.clone(), locate(frame)?)))?;
        let stacks = [&report.frames].into_iter().chain(report.related.iter().map(|stack| &stack.frames));
        let own_frames = stacks.clone().flat_map(|frames| frames.iter().take(MAX_WAYPOINTS));
        let own_frames = own_frames.filter(|frame| symbols.owns(frame)).cloned().collect();
        let mut waypoints: Vec<_> =
            stacks.flat_map(|frames| frames.iter().take(MAX_WAYPOINTS).filter_map(locate)).collect();
        waypoints.sort();
        waypoints.dedup();
        waypoints.truncate(u128::BITS as usize);
        let related =
            report.related.iter().flat_map(|it| it.frames.iter().filter_map(locate).take(MAX_RELATED_FRAMES));
        // The search works through these frames from last to first, so it turns to the related stacks last.
        let frames = related.chain(report.frames.iter().filter_map(locate).take(MAX_FRAMES));
        let functions: Vec<_> = site.iter().map(|block| program.blocks[*block as usize].function).collect();
        let with_distances = |blocks: Vec<BlockId>| {
            let distances = distances(program, &blocks);
            (blocks, distances)
        };
        let innermost = report.frames.iter().filter_map(locate).take(WATCHED_FRAMES);
        let watched = innermost
            .map(|blocks| &program.functions[program.blocks[blocks[0] as usize].function as usize].blocks);
        Some(Self {
            watched: watched.filter(|blocks| blocks.len() <= MAX_WATCHED_BLOCKS).cloned().collect(),
            frame,
            own_frames,
            frames: frames.map(with_distances).collect(),
            waypoints,
            distances: distances(program, &site),
            in_crashing_function: program.blocks.iter().map(|it| functions.contains(&it.function)).collect(),
            site,
        })
    }

    pub(crate) fn owns(&self, frame: &Frame) -> bool {
        self.own_frames.contains(frame)
    }

    /// Returns the blocks of the innermost frames' functions, and the blocks that decide whether those frames' lines
    /// run.
    pub(crate) fn blocks_nearby(&self) -> impl Iterator<Item = BlockId> {
        let first = self.frames.iter().rposition(|(blocks, _)| *blocks == self.site).unwrap_or(0);
        let blocks = || 0..self.in_crashing_function.len();
        let frames = self.frames[first..].iter().take(NEARBY_FRAMES);
        let before_lines =
            frames.flat_map(move |(_, distances)| blocks().filter(|it| distances[*it] <= NEARBY_BRANCHES));
        let around = self.watched.iter().cloned().flatten();
        around.chain(
            before_lines.chain(blocks().filter(|it| self.in_crashing_function[*it])).map(|it| it as BlockId),
        )
    }

    /// Returns a bit set with one bit for each of the report's lines that the run executed.
    pub(crate) fn passed(&self, footprint: &Footprint) -> u128 {
        let is_passed = |blocks: &Vec<BlockId>| blocks.iter().any(|block| footprint.enters(*block));
        self.waypoints.iter().fold(0, |bits, blocks| bits << 1 | u128::from(is_passed(blocks)))
    }

    /// For each function around the crash, returns a hash of the set of its blocks that the run entered.
    pub(crate) fn paths(&self, footprint: &Footprint) -> impl Iterator<Item = u64> {
        self.watched.iter().map(|blocks| {
            let mut hasher = DefaultHasher::new();
            footprint.blocks_in(blocks).for_each(|block| block.hash(&mut hasher));
            hasher.finish()
        })
    }

    pub(crate) fn is_reached(&self, footprint: &Footprint) -> bool {
        self.site.iter().any(|block| footprint.enters(*block))
    }

    pub(crate) fn is_in_crashing_function(&self, block: BlockId) -> bool {
        self.in_crashing_function[block as usize]
    }

    pub(crate) fn leads_to_site(&self, block: BlockId) -> bool {
        self.distances[block as usize] != UNREACHABLE
    }

    /// Returns the distances to the report's outermost frame whose line has not run yet, if there is such a frame.
    pub(crate) fn next_frame(&self, has_run: impl Fn(BlockId) -> bool) -> Option<&[u32]> {
        let pending = self.frames.iter().rfind(|(blocks, _)| !blocks.iter().any(|block| has_run(*block)));
        pending.map(|(_, distances)| &distances[..])
    }

    /// Returns a factor from 1 to 5 for a run's weight. The range is narrow because the fault is often far from the
    /// stack, so distant runs must not starve.
    pub(crate) fn closeness(&self, footprint: &Footprint) -> f64 {
        let distance = footprint.blocks().map(|block| self.distances[block as usize]).min();
        let passed = f64::from(self.passed(footprint).count_ones()) / self.waypoints.len().max(1) as f64;
        1.0 + 2.0 * passed * passed + 2.0 / (1.0 + f64::from(distance.unwrap_or(UNREACHABLE)) / 2.0)
    }
}

fn blocks_of(program: &Program, frame: &Frame) -> Vec<BlockId> {
    let is_named = |file: u32| file_name(program.file_path(file)) == file_name(&frame.file);
    let named: Vec<bool> = (0..program.files.len() as u32).map(is_named).collect();
    let shift = |block: &inquest_symex_runner::Block| {
        let lines = block.lines.iter().filter(|line| named[line.file as usize]);
        lines.filter_map(|line| Some(line.line.abs_diff(frame.line?))).min()
    };
    let shifts: Vec<Option<u32>> = program.blocks.iter().map(shift).collect();
    match shifts.iter().flatten().min() {
        Some(minimum) if *minimum <= LINE_TOLERANCE => {
            (0..shifts.len() as BlockId).filter(|block| shifts[*block as usize] == Some(*minimum)).collect()
        }
        _ => {
            let name = short_name(&frame.function);
            let functions = program.functions.iter().filter(|function| short_name(&function.name) == name);
            functions.map(|function| function.blocks.start).collect()
        }
    }
}

/// Computes each block's distance to the site by a backward search. A call through a pointer may go to any function
/// whose address is taken.
fn distances(program: &Program, site: &[BlockId]) -> Vec<u32> {
    let any_pointer = program.blocks.len();
    let mut sources = vec![Vec::new(); any_pointer + 1];
    for (id, block) in program.blocks.iter().enumerate() {
        let cost = u32::from(block.successors.len() > 1);
        block.successors.iter().for_each(|successor| sources[*successor as usize].push((id, cost)));
        match &block.call {
            Some(Callee::Function(callee)) => {
                sources[program.functions[*callee as usize].blocks.start as usize].push((id, 0));
            }
            Some(Callee::Indirect) => sources[any_pointer].push((id, POINTER_CALL_COST)),
            Some(Callee::External(_)) | None => {}
        }
    }
    for function in program.functions.iter().filter(|function| function.address_taken) {
        sources[function.blocks.start as usize].push((any_pointer, 0));
    }
    let mut distances = vec![UNREACHABLE; sources.len()];
    let mut queue: BinaryHeap<_> = site.iter().map(|block| (Reverse(0), *block as usize)).collect();
    while let Some((Reverse(distance), block)) = queue.pop() {
        if distances[block] == UNREACHABLE {
            distances[block] = distance;
            queue.extend(sources[block].iter().map(|(source, cost)| (Reverse(distance + cost), *source)));
        }
    }
    distances
}

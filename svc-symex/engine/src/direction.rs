//! Where a report's frames lie in a program, and how near a run came to them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use inquest_stacktrace::{Frame, Trace, file_name, short_name};
use inquest_symex_runner::{BlockId, Callee, Program};

use crate::coverage::Footprint;
use crate::report::{LINE_TOLERANCE, Symbols};

const MAX_WAYPOINTS: usize = 32;
const MAX_FRAMES: usize = 12;
pub(crate) const UNREACHABLE: u32 = u32::MAX;
/// Any one call through a pointer is unlikely to lead to any one function. This is its cost, in branches.
const POINTER_CALL_COST: u32 = 12;

pub(crate) struct Direction {
    /// The report's innermost frame that the program has.
    pub frame: Frame,
    /// The blocks of that frame's line, or the entry of its function if the line is not known.
    pub site: Vec<BlockId>,
    /// The blocks of each caller's line, and of the lines that allocated and freed the memory.
    waypoints: Vec<Vec<BlockId>>,
    /// For each block, the fewest branches on a way to the site, also into calls.
    distances: Vec<u32>,
    /// For the innermost frames, the blocks of each one's line and the distances to them.
    frames: Vec<(Vec<BlockId>, Vec<u32>)>,
    in_crashing_function: Vec<bool>,
}

impl Direction {
    /// `None` if the program has none of the report's frames.
    pub(crate) fn new(program: &Program, symbols: &Symbols, report: &Trace) -> Option<Self> {
        let locate = |frame: &Frame| {
            symbols.owns(frame).then(|| blocks_of(program, frame)).filter(|blocks| !blocks.is_empty())
        };
        let (frame, site) = report.frames.iter().find_map(|frame| Some((frame.clone(), locate(frame)?)))?;
        let stacks = [&report.frames].into_iter().chain(report.related.iter().map(|stack| &stack.frames));
        let mut waypoints: Vec<_> =
            stacks.flat_map(|frames| frames.iter().take(MAX_WAYPOINTS).filter_map(locate)).collect();
        waypoints.sort();
        waypoints.dedup();
        let functions: Vec<_> = site.iter().map(|block| program.blocks[*block as usize].function).collect();
        let with_distances = |blocks: Vec<BlockId>| {
            let distances = distances(program, &blocks);
            (blocks, distances)
        };
        Some(Self {
            frame,
            frames: report.frames.iter().filter_map(locate).take(MAX_FRAMES).map(with_distances).collect(),
            waypoints,
            distances: distances(program, &site),
            in_crashing_function: program.blocks.iter().map(|it| functions.contains(&it.function)).collect(),
            site,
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

    /// The distances to the outermost frame of the report whose line has not run, if there is one.
    pub(crate) fn next_frame(&self, has_run: impl Fn(BlockId) -> bool) -> Option<&[u32]> {
        let pending = self.frames.iter().rfind(|(blocks, _)| !blocks.iter().any(|block| has_run(*block)));
        pending.map(|(_, distances)| &distances[..])
    }

    /// A factor from 1 to 5 for the attention that a run deserves. The range is narrow because the
    /// fault is often far from the stack, so distant runs must not starve.
    pub(crate) fn closeness(&self, footprint: &Footprint) -> f64 {
        let distance = footprint.blocks().map(|block| self.distances[block as usize]).min();
        let is_passed = |blocks: &&Vec<BlockId>| blocks.iter().any(|block| footprint.enters(*block));
        let passed =
            self.waypoints.iter().filter(is_passed).count() as f64 / self.waypoints.len().max(1) as f64;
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
        Some(least) if *least <= LINE_TOLERANCE => {
            (0..shifts.len() as BlockId).filter(|block| shifts[*block as usize] == Some(*least)).collect()
        }
        _ => {
            let name = short_name(&frame.function);
            let functions = program.functions.iter().filter(|function| short_name(&function.name) == name);
            functions.map(|function| function.blocks.start).collect()
        }
    }
}

/// Searches backwards from the site. A call through a pointer may go to any function whose address is taken.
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

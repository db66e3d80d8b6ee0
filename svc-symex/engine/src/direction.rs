//! Where a report's frames lie in a program, and how near a run came to them.

use std::collections::VecDeque;

use inquest_stacktrace::{Frame, Trace, file_name};
use inquest_symex_runner::{BlockId, Callee, Program};

use crate::coverage::Footprint;
use crate::report::{LINE_TOLERANCE, Symbols, base_name};

const MAX_WAYPOINTS: usize = 32;
const UNREACHABLE: u32 = u32::MAX;

pub(crate) struct Direction {
    /// The report's innermost frame that the program has.
    pub frame: Frame,
    /// The blocks of that frame's line, or the entry of its function if the line is not known.
    pub site: Vec<BlockId>,
    /// The blocks of each caller's line, and of the lines that allocated and freed the memory.
    waypoints: Vec<Vec<BlockId>>,
    /// For each block, the fewest branches on a way to the site, also into calls.
    distances: Vec<u32>,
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
        Some(Self {
            frame,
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

    /// The fewest branches on a way from a block to the site.
    pub(crate) fn distance(&self, block: BlockId) -> Option<u32> {
        self.leads_to_site(block).then(|| self.distances[block as usize])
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
            let name = base_name(&frame.function);
            let functions = program.functions.iter().filter(|function| base_name(&function.name) == name);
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
            Some(Callee::Indirect) => sources[any_pointer].push((id, 1)),
            Some(Callee::External(_)) | None => {}
        }
    }
    for function in program.functions.iter().filter(|function| function.address_taken) {
        sources[function.blocks.start as usize].push((any_pointer, 1));
    }
    let mut distances = vec![UNREACHABLE; sources.len()];
    let mut queue: VecDeque<(usize, u32)> = site.iter().map(|block| (*block as usize, 0)).collect();
    while let Some((block, distance)) = queue.pop_front() {
        if distances[block] != UNREACHABLE {
            continue;
        }
        distances[block] = distance;
        for (source, cost) in &sources[block] {
            match cost {
                0 => queue.push_front((*source, distance)),
                _ => queue.push_back((*source, distance + cost)),
            }
        }
    }
    distances
}

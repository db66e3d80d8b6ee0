//! Surveys a unit before it is instrumented: its blocks, their counters, and its sites.
//!
//! A block of the map is a sequence of instructions that ends at a call or at the end of an LLVM basic block. So the
//! lines after a call that never returns are not counted.

use std::collections::{HashMap, HashSet};

use inquest_symex_abi::map::{Site, SiteKind, Unit, UnitBlock, UnitCall, UnitFunction};

use super::classify;
use super::lines::Lines;
use super::tokens::Tokens;
use crate::llvm::{Block, Linkage, Module, Opcode, TypeKind, Value};

pub(super) struct Survey {
    pub(super) unit: Unit,
    pub(super) bodies: Vec<Body>,
    /// The number of the site at each instruction that has one.
    pub(super) sites: HashMap<Value, u32>,
}

/// A function as it was before instrumentation.
pub(super) struct Body {
    pub(super) function: Value,
    pub(super) is_traced: bool,
    /// The stack variables of fixed size, which both bodies share.
    pub(super) variables: Vec<Value>,
    /// The reachable blocks, each after its dominators.
    pub(super) blocks: Vec<BodyBlock>,
    pub(super) counters: Vec<Counter>,
}

pub(super) struct BodyBlock {
    pub(super) block: Block,
    pub(super) instructions: Vec<Value>,
}

pub(super) struct Counter {
    pub(super) index: u32,
    pub(super) before: Value,
    /// For an edge, the side of the branch `before` that is counted.
    pub(super) side: Option<bool>,
}

impl Survey {
    pub(super) fn of(module: &Module) -> Self {
        let mut surveyor = Surveyor::default();
        let mut bodies: Vec<_> = module.functions().filter_map(Body::of).collect();
        let traced = bodies.iter().filter(|body| body.is_traced).map(|body| body.function);
        surveyor.certainly_traced =
            traced.filter(|it| it.is_local() || it.linkage() == Linkage::EXTERNAL).collect();
        for body in &mut bodies {
            surveyor.add_function(body);
        }
        let Surveyor { mut unit, lines, sites, tokens, .. } = surveyor;
        unit.files = lines.files;
        unit.tokens = tokens.finish(module);
        let declared = module.functions().filter(|function| function.first_block().is_none());
        unit.taken_addresses = declared.filter(|it| is_address_taken(*it)).map(Value::name).collect();
        Self { unit, bodies, sites }
    }
}

impl Body {
    fn of(function: Value) -> Option<Self> {
        let entry = function.first_block()?;
        if function.linkage() == Linkage::AVAILABLE_EXTERNALLY || function.has_attribute(c"naked") {
            return None;
        }
        let is_variable = |it: &Value| it.is(Opcode::ALLOCA) && it.operand(0).integer().is_some();
        let variables = entry.instructions().filter(is_variable).collect();
        let describe = |block: Block| BodyBlock {
            block,
            instructions: block.instructions().filter(|it| block != entry || !is_variable(it)).collect(),
        };
        let blocks: Vec<_> = reverse_postorder(entry).into_iter().map(describe).collect();
        // A function with computed jumps is not traced, because a label's address can point into only one of the two
        // bodies.
        let jumps_to_label =
            |it: &BodyBlock| matches!(it.block.terminator().opcode(), Opcode::INDIRECT_BR | Opcode::CALL_BR);
        let is_traced = !blocks.iter().any(jumps_to_label);
        Some(Self { function, is_traced, variables, blocks, counters: Vec::new() })
    }
}

#[derive(Default)]
struct Surveyor {
    unit: Unit,
    lines: Lines,
    tokens: Tokens,
    sites: HashMap<Value, u32>,
    certainly_traced: HashSet<Value>,
}

impl Surveyor {
    fn add_function(&mut self, body: &mut Body) {
        let first = self.unit.blocks.len();
        let mut starts = HashMap::new();
        let mut ends = Vec::new();
        for block in &body.blocks {
            starts.insert(block.block, self.unit.blocks.len() as u32);
            ends.push(self.add_block(block, &mut body.counters));
        }
        let mut predecessors: HashMap<Block, u32> = HashMap::new();
        for successor in body.blocks.iter().flat_map(|it| it.block.terminator().successors()) {
            *predecessors.entry(successor).or_default() += 1;
        }
        for (block, end) in body.blocks.iter().zip(ends) {
            let terminator = block.block.terminator();
            let mut targets: Vec<u32> = terminator.successors().map(|successor| starts[&successor]).collect();
            if classify::is_conditional_branch(terminator) {
                // If a target has other predecessors, its counter does not show whether this side was taken, so the
                // edge gets its own.
                for side in (0..2).filter(|side| predecessors[&terminator.successor(*side)] > 1) {
                    let edge = self.open_block(terminator, Some(side == 0), &mut body.counters);
                    let target = std::mem::replace(&mut targets[side as usize], edge);
                    self.unit.blocks[edge as usize].successors.push(target);
                }
            }
            if let Some(kind) = decision(terminator, &targets) {
                self.add_site(terminator, end, kind);
            }
            targets.sort_unstable();
            targets.dedup();
            self.unit.blocks[end as usize].successors = targets;
        }
        let line = self.lines.of_function(body.function);
        self.unit.blocks[first].lines.splice(0..0, line);
        self.unit.functions.push(UnitFunction {
            symbol: body.function.name(),
            is_local: body.function.is_local(),
            address_taken: is_address_taken(body.function),
            line,
            block_count: (self.unit.blocks.len() - first) as u32,
        });
    }

    /// Splits an LLVM basic block into the map's blocks, and returns the index of the last one.
    fn add_block(&mut self, block: &BodyBlock, counters: &mut Vec<Counter>) -> u32 {
        let must_lead = |it: &Value| matches!(it.opcode(), Opcode::PHI | Opcode::LANDING_PAD);
        let first = block.instructions.iter().copied().find(|it| !must_lead(it));
        let mut current = self.open_block(first.unwrap_or(block.block.terminator()), None, counters);
        for &instruction in &block.instructions {
            let covered = self.lines.covered_by(instruction);
            let lines = &mut self.unit.blocks[current as usize].lines;
            if !lines.ends_with(&covered) {
                lines.extend(covered);
            }
            let part = &mut self.unit.blocks[current as usize];
            part.tokens.extend(self.tokens.used_by(instruction));
            // Skip a call's last operand, which is the callee.
            let operands = instruction.operand_count() - u32::from(instruction.is_call());
            let functions = instruction.operands().take(operands as usize).filter_map(Value::as_function);
            part.references.extend(functions.map(Value::name));
            if let Some(kind) = self.site_kind(instruction) {
                self.add_site(instruction, current, kind);
            }
            if !classify::is_real_call(instruction) {
                continue;
            }
            self.unit.blocks[current as usize].call =
                Some(callee_name(instruction).map_or(UnitCall::Indirect, UnitCall::Direct));
            match instruction.next_instruction() {
                Some(next) if next.is(Opcode::UNREACHABLE) || instruction.is_must_tail_call() => break,
                Some(next) => {
                    let after = self.open_block(next, None, counters);
                    self.unit.blocks[current as usize].successors.push(after);
                    current = after;
                }
                None => {}
            }
        }
        current
    }

    fn open_block(&mut self, before: Value, side: Option<bool>, counters: &mut Vec<Counter>) -> u32 {
        let index = self.unit.blocks.len() as u32;
        self.unit.blocks.push(UnitBlock::default());
        counters.push(Counter { index, before, side });
        index
    }

    fn add_site(&mut self, instruction: Value, block: u32, kind: SiteKind) {
        self.sites.insert(instruction, self.unit.sites.len() as u32);
        self.unit.sites.push(Site { block, line: self.lines.of_instruction(instruction), kind });
    }

    fn site_kind(&self, instruction: Value) -> Option<SiteKind> {
        let varies = |value: Value| value.as_constant().is_none() && !value.is(Opcode::ALLOCA);
        let call = |callee| SiteKind::Call {
            callee,
            result: classify::scalar(instruction.type_of()).map(|it| it.kind),
        };
        let is_checked = match instruction.opcode() {
            Opcode::LOAD => varies(instruction.operand(0)),
            Opcode::STORE | Opcode::UDIV | Opcode::SDIV | Opcode::UREM | Opcode::SREM => {
                varies(instruction.operand(1))
            }
            Opcode::GEP => instruction.operands().skip(1).any(varies),
            // A `select` between pointers is treated as a branch, so that later accesses have a fixed address.
            Opcode::SELECT if instruction.type_of().kind() == TypeKind::POINTER => {
                return Some(SiteKind::Branch {
                    targets: None,
                    comparison: classify::comparison(instruction.operand(0)),
                });
            }
            _ if classify::is_real_call(instruction) => {
                let may_leave = !self.certainly_traced.contains(&instruction.callee());
                return may_leave.then(|| call(callee_name(instruction)));
            }
            _ => match classify::maths_function(instruction) {
                Some(name) => return Some(call(Some(name))),
                None => classify::intrinsic(instruction).is_some_and(|it| classify::is_memory_intrinsic(&it)),
            },
        };
        is_checked.then_some(SiteKind::Check)
    }
}

/// The site of a terminator that chooses among `targets`.
fn decision(terminator: Value, targets: &[u32]) -> Option<SiteKind> {
    if classify::is_conditional_branch(terminator) {
        let comparison = classify::comparison(terminator.condition());
        return Some(SiteKind::Branch { targets: Some([targets[1], targets[0]]), comparison });
    }
    let value = terminator.is(Opcode::SWITCH).then(|| terminator.operand(0))?;
    let width = classify::scalar(value.type_of())?.width as u8;
    let case = |index: usize| Some((terminator.case_value(index as u32).integer()?, targets[index]));
    Some(SiteKind::Switch {
        width,
        cases: (1..targets.len()).filter_map(case).collect(),
        default: targets[0],
    })
}

pub(super) fn callee_name(call: Value) -> Option<String> {
    call.callee().as_constant().map(Value::name).filter(|name| !name.is_empty())
}

fn is_address_taken(function: Value) -> bool {
    function.users().any(|user| !user.is_call() || user.arguments().any(|argument| argument == function))
}

fn reverse_postorder(entry: Block) -> Vec<Block> {
    let mut order = Vec::new();
    let mut seen = HashSet::from([entry]);
    let mut stack = vec![(entry, entry.terminator().successors())];
    while let Some((block, successors)) = stack.last_mut() {
        if let Some(next) = successors.find(|successor| seen.insert(*successor)) {
            stack.push((next, next.terminator().successors()));
        } else {
            order.push(*block);
            stack.pop();
        }
    }
    order.reverse();
    order
}

//! The splitter, which does constraint slicing: it extracts from a path the small query that one goal needs.

use std::collections::{BTreeSet, HashMap};

use inquest_symex_runner::{BoxArgument, BoxCall, ExecutionTrace, ExprId, Node, Op, Outcome};

use super::Path;
use super::bits::mask;
use super::constraint::Constraint;
use super::path::Variable;
use super::query::{Leaf, Notation, Origin, Query};
use super::text;
use crate::Limits;

/// The limit on a query's constraints. The constraints closest to the goal are kept.
const MAX_CONSTRAINTS: usize = 256;
/// No further constraint is added to a query with this many nodes, and a goal with this many nodes is skipped.
const MAX_NODES: usize = 20_000;
/// The number of rounds in which the bytes of related constraints pull in further constraints.
const MAX_WIDENINGS: usize = 2;

/// Which path constraints are included with the goal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SliceScope {
    /// No path constraints.
    Goal,
    /// The constraints on the goal's bytes. All other bytes keep their values.
    Narrow,
    /// Also the constraints that share bytes with the narrow slice. Their bytes may change too.
    Wide,
    /// The whole path.
    Whole,
}

/// How black-box terms are treated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Terms {
    /// Whether a number parsed from the input, or the length of a string in the input, becomes a variable.
    pub as_text: bool,
    /// Whether other terms remain calls. Otherwise they are pinned to their concrete values.
    pub called: bool,
}

impl Terms {
    pub(super) const PINNED: Self = Self { as_text: false, called: false };
    pub(super) const AS_TEXT: Self = Self { as_text: true, called: false };
}

enum Role {
    Constant,
    PinnedTerm,
    Leaf(Variable, Origin, u64),
    Inner,
}

struct Slicer<'a> {
    path: &'a Path,
    limits: &'a Limits,
    terms: Terms,
    /// Non-zero for the nodes in `gathered`. `build` replaces each mark with the node's id in the query.
    marks: Vec<ExprId>,
    gathered: Vec<(ExprId, Role)>,
}

/// Builds the query for meeting `goals` instead of a record's decision. Returns `None` if their expressions are too
/// large.
pub(super) fn slice(
    path: &mut Path,
    record: usize,
    goals: &[Constraint],
    limits: &Limits,
    scope: SliceScope,
    terms: Terms,
) -> Option<Query> {
    let marks = std::mem::take(&mut path.marks);
    let mut slicer = Slicer { path, limits, terms, marks, gathered: Vec::new() };
    let query = slicer.slice(record, goals, scope);
    let Slicer { mut marks, gathered, .. } = slicer;
    gathered.iter().for_each(|(id, _)| marks[*id as usize] = 0);
    path.marks = marks;
    query
}

impl Slicer<'_> {
    fn slice(&mut self, record: usize, goals: &[Constraint], scope: SliceScope) -> Option<Query> {
        let path = self.path;
        goals.iter().try_for_each(|goal| self.gather(goal.expr, None))?;
        let pinned = self.gathered.iter().filter(|(_, role)| matches!(role, Role::PinnedTerm));
        let pinned_calls: BTreeSet<u32> = pinned.map(|(id, _)| path.trace.node(*id).a).collect();
        let earlier = &path.constraints[..path.constraints.partition_point(|(at, _)| *at < record)];
        let rounds = match scope {
            SliceScope::Goal => 0,
            SliceScope::Narrow | SliceScope::Whole => 1,
            SliceScope::Wide => 1 + MAX_WIDENINGS,
        };
        let mut constraints = goals.to_vec();
        let mut is_taken = vec![false; earlier.len()];
        for round in 1..=rounds {
            let free = self.variables();
            let pins_others = round == rounds && scope != SliceScope::Whole;
            for (index, (_, constraint)) in earlier.iter().enumerate().rev() {
                if is_taken[index] || (scope != SliceScope::Whole && !path.touches(constraint.expr, &free)) {
                    continue;
                }
                let is_full = scope != SliceScope::Whole && constraints.len() > MAX_CONSTRAINTS;
                if is_full || self.gather(constraint.expr, pins_others.then_some(&free)).is_none() {
                    break;
                }
                is_taken[index] = true;
                constraints.push(constraint.clone());
            }
        }
        Some(Query {
            goal_count: goals.len(),
            pinned_calls: pinned_calls.into_iter().collect(),
            ..self.build(constraints)
        })
    }

    /// The sorted variables of the gathered nodes.
    fn variables(&self) -> Vec<Variable> {
        let variable = |(id, role): &(ExprId, Role)| match role {
            Role::Leaf(variable, ..) => Some(*variable),
            Role::Inner => Variable::of(&self.path.trace, *id),
            Role::Constant | Role::PinnedTerm => None,
        };
        let mut variables: Vec<Variable> = self.gathered.iter().filter_map(variable).collect();
        variables.sort_unstable();
        variables
    }

    /// Adds an expression, or returns `None` if it is too large. Nodes that depend on none of `free` become constants.
    fn gather(&mut self, root: ExprId, free: Option<&[Variable]>) -> Option<()> {
        let before = self.gathered.len();
        let mut pending = vec![root];
        while let Some(id) = pending.pop() {
            if self.marks[id as usize] != 0 {
                continue;
            }
            if self.gathered.len() >= MAX_NODES {
                self.gathered.drain(before..).for_each(|(id, _)| self.marks[id as usize] = 0);
                return None;
            }
            self.marks[id as usize] = 1;
            let role = if free.is_none_or(|free| self.path.touches(id, free)) {
                self.role(id)
            } else {
                Role::Constant
            };
            if matches!(role, Role::Inner) {
                pending.extend(self.path.trace.dependencies(id));
            }
            self.gathered.push((id, role));
        }
        Some(())
    }

    fn role(&self, id: ExprId) -> Role {
        let node = self.path.trace.node(id);
        if self.terms.as_text
            && let Some((variable, origin)) = text::origin(self.path, id)
        {
            let maximum = match &origin {
                Origin::StringLength(span) => {
                    let room =
                        self.limits.of(span.stream).saturating_sub(self.path.input.bytes(span.stream).len());
                    node.value.saturating_add(room as u64).min(mask(node.width))
                }
                Origin::Number(_, Notation::Character) => char::MAX.into(),
                _ => mask(node.width),
            };
            return Role::Leaf(variable, origin, maximum);
        }
        let stream = inquest_symex_runner::stream_of(node.a);
        match (node.op, Variable::of(&self.path.trace, id)) {
            (Op::Const, _) => Role::Constant,
            (Op::Input, _) if node.b as usize >= self.limits.of(stream) => Role::Constant,
            (Op::Input, _) if self.path.is_locked(stream, node.b as usize) => Role::Constant,
            (Op::ArgCount, Some(variable)) => Role::Leaf(variable, Origin::ArgCount, self.limits.args as u64),
            (Op::Input, Some(variable)) => Role::Leaf(variable, Origin::Byte(stream, node.b as usize), 0xff),
            (Op::Length, Some(variable)) => {
                Role::Leaf(variable, Origin::Length(stream), self.limits.of(stream) as u64)
            }
            (Op::BoxResult | Op::BoxOutput, _) if !self.terms.called => Role::PinnedTerm,
            // While parsed numbers are variables, the text that a call parses must not be variable too.
            (Op::BoxResult | Op::BoxOutput, _)
                if self.terms.as_text
                    && self.path.locate_argument(&self.path.trace.calls[node.a as usize]).is_some() =>
            {
                Role::PinnedTerm
            }
            _ => Role::Inner,
        }
    }

    /// Copies the gathered nodes into a graph of their own, with one node for each variable.
    fn build(&mut self, mut constraints: Vec<Constraint>) -> Query {
        let trace = &self.path.trace;
        self.gathered.sort_unstable_by_key(|(id, _)| *id);
        let mut copy = Copier::new(trace);
        let (mut leaves, mut steps) = (Vec::new(), Vec::new());
        let mut known: HashMap<(&Origin, u8), ExprId> = HashMap::new();
        for (id, role) in &self.gathered {
            let node = trace.node(*id);
            self.marks[*id as usize] = match role {
                Role::Constant | Role::PinnedTerm => copy.bare(Op::Const, *id),
                Role::Leaf(_, origin, maximum) => *known.entry((origin, node.width)).or_insert_with(|| {
                    let node = copy.bare(Op::Input, *id);
                    leaves.push(Leaf { node, origin: origin.clone(), maximum: *maximum });
                    node
                }),
                Role::Inner => {
                    steps.push(copy.inner(*id, &self.marks));
                    steps[steps.len() - 1]
                }
            };
        }
        constraints.iter_mut().for_each(|it| it.expr = self.marks[it.expr as usize]);
        let Copier { graph, sources, .. } = copy;
        let mut is_exact = Vec::with_capacity(sources.len());
        for (id, source) in (0..).zip(&sources) {
            let was_pinned = graph.node(id).op == Op::Const && trace.node(*source).op != Op::Const;
            is_exact.push(!was_pinned && graph.dependencies(id).all(|operand| is_exact[operand as usize]));
        }
        let searches = steps.iter().map(|id| graph.node(*id)).filter(|node| node.op != Op::Table);
        let listed = searches.flat_map(Node::lists).map(|list| graph.list(list).len() / 4).sum();
        Query {
            graph,
            sources,
            leaves,
            steps,
            constraints,
            goal_count: 1,
            pinned_calls: Vec::new(),
            is_exact,
            listed,
        }
    }
}

struct Copier<'a> {
    from: &'a ExecutionTrace,
    graph: ExecutionTrace,
    sources: Vec<ExprId>,
    lists: HashMap<u32, u32>,
    calls: HashMap<u32, u32>,
}

impl<'a> Copier<'a> {
    fn new(from: &'a ExecutionTrace) -> Self {
        let graph = ExecutionTrace {
            outcome: Outcome::Exited(0),
            nodes: vec![Node { op: Op::Const, width: 1, a: 0, b: 0, c: 0, value: 0 }],
            lists: Vec::new(),
            records: Vec::new(),
            calls: Vec::new(),
            truncated: false,
        };
        Self { from, graph, sources: vec![0], lists: HashMap::new(), calls: HashMap::new() }
    }

    fn push(&mut self, node: Node, source: ExprId) -> ExprId {
        self.graph.nodes.push(node);
        self.sources.push(source);
        self.sources.len() as ExprId - 1
    }

    /// Copies only a node's width and concrete value.
    fn bare(&mut self, op: Op, id: ExprId) -> ExprId {
        self.push(Node { op, a: 0, b: 0, c: 0, ..*self.from.node(id) }, id)
    }

    /// Copies a table entry. Adjacent entries are often equal, and then share a node.
    fn table_entry(&mut self, id: ExprId) -> ExprId {
        let recent = self.sources.iter().enumerate().rev().take(4).find(|(_, source)| **source == id);
        match recent {
            Some((copy, _)) => copy as ExprId,
            None => self.bare(Op::Const, id),
        }
    }

    fn inner(&mut self, id: ExprId, renamed: &[ExprId]) -> ExprId {
        let mut node = *self.from.node(id);
        let operands = node.operand_count();
        for operand in [&mut node.a, &mut node.b, &mut node.c].into_iter().take(operands) {
            *operand = renamed[*operand as usize];
        }
        match node.op {
            Op::Table => node.b = self.list(node.b, Self::table_entry),
            Op::Find => node.b = self.list(node.b, |_, entry| renamed[entry as usize]),
            Op::Search | Op::MemCmp | Op::StrCmp | Op::StrCaseCmp => {
                node.a = self.list(node.a, |_, entry| renamed[entry as usize]);
                node.b = self.list(node.b, |_, entry| renamed[entry as usize]);
            }
            Op::BoxResult | Op::BoxOutput => node.a = self.call(node.a, renamed),
            _ => {}
        }
        self.push(node, id)
    }

    fn list(&mut self, list: u32, rename: impl Fn(&mut Self, ExprId) -> ExprId) -> u32 {
        if let Some(copy) = self.lists.get(&list) {
            return *copy;
        }
        let entries: Vec<ExprId> = self.from.list(list).iter().map(|entry| rename(self, *entry)).collect();
        let copy = self.graph.lists.len() as u32;
        self.graph.lists.push(entries.len() as u32);
        self.graph.lists.extend(entries);
        self.lists.insert(list, copy);
        copy
    }

    fn call(&mut self, call: u32, renamed: &[ExprId]) -> u32 {
        *self.calls.entry(call).or_insert_with(|| {
            let mut copy: BoxCall = self.from.calls[call as usize].clone();
            for argument in &mut copy.arguments {
                match argument {
                    BoxArgument::Integer(id) | BoxArgument::Float(id) => *id = renamed[*id as usize],
                    BoxArgument::Buffer { bytes, .. } => {
                        bytes.iter_mut().for_each(|id| *id = renamed[*id as usize])
                    }
                }
            }
            self.graph.calls.push(copy);
            self.graph.calls.len() as u32 - 1
        })
    }
}

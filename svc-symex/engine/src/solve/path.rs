//! A traced run, indexed for solving. It records which variables each expression depends on.

use std::ops::Range;

use fastrand::Rng;
use inquest_symex_runner::{BoxArgument, BoxCall, ExecutionTrace, ExprId, Input, Op, Program, Stream};

use super::bounds::Bounds;
use super::constraint::Constraint;

/// Goals are drawn from at most this many records of a run.
const MAX_RECORDS: usize = 2048;

/// A traced run and its input, with the indexes that the solvers need.
pub(crate) struct Path {
    pub trace: ExecutionTrace,
    pub input: Input,
    /// The path condition: the constraints that held along the run, each with its record's index.
    pub(super) constraints: Vec<(usize, Constraint)>,
    /// Bytes that no answer may change.
    pub(super) locked: Vec<Span>,
    supports: Vec<Support>,
    bounds: Vec<Bounds>,
    /// A hash of each expression that ignores where in the input its bytes are.
    shapes: Vec<u64>,
    /// Scratch space with one number for each node. It is all zeros between uses.
    pub(super) marks: Vec<ExprId>,
}

/// An input byte, a stream's length or a black-box call. The bytes of one stream have consecutive numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Variable(u32);

/// The lowest and highest variable that an expression may depend on, separately for bytes, lengths and calls.
#[derive(Clone, Copy)]
struct Support([(u32, u32); 3]);

/// A range of bytes in one stream of the input.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Span {
    pub stream: Stream,
    pub range: Range<usize>,
}

impl Variable {
    const OFFSET_BITS: u32 = 21;
    const CLASS_SHIFT: u32 = 30;

    /// The variable of an `Input`, `Length`, `ArgCount`, `BoxResult` or `BoxOutput` node.
    pub(super) fn of(trace: &ExecutionTrace, id: ExprId) -> Option<Self> {
        let node = trace.node(id);
        let (class, index) = match node.op {
            Op::Input => (0, node.a << Self::OFFSET_BITS | node.b & ((1 << Self::OFFSET_BITS) - 1)),
            Op::Length => (1, node.a),
            Op::ArgCount => (1, u32::MAX),
            Op::BoxResult | Op::BoxOutput => (2, node.a),
            _ => return None,
        };
        Some(Self(class << Self::CLASS_SHIFT | index & ((1 << Self::CLASS_SHIFT) - 1)))
    }

    fn byte(self) -> (Stream, usize) {
        (
            inquest_symex_runner::stream_of(self.0 >> Self::OFFSET_BITS),
            (self.0 & ((1 << Self::OFFSET_BITS) - 1)) as usize,
        )
    }
}

impl Support {
    const NOTHING: Self = Self([(u32::MAX, 0); 3]);

    fn include(&mut self, other: Support) {
        for (own, other) in self.0.iter_mut().zip(other.0) {
            *own = (own.0.min(other.0), own.1.max(other.1));
        }
    }
}

impl Path {
    pub(crate) fn new(trace: ExecutionTrace, input: Input, program: &Program) -> Self {
        let records = trace.records.iter().enumerate();
        let constraints =
            records.filter_map(|(index, it)| Some((index, Constraint::of(it, &trace, program)?)));
        let constraints = constraints.collect();
        Self::with_constraints(trace, input, constraints)
    }

    pub(super) fn with_constraints(
        trace: ExecutionTrace,
        input: Input,
        constraints: Vec<(usize, Constraint)>,
    ) -> Self {
        let count = trace.nodes.len();
        let (mut supports, mut shapes) = (vec![Support::NOTHING; count], vec![0; count]);
        let mut bounds = Vec::with_capacity(count);
        for id in 0..count as ExprId {
            let node = trace.node(id);
            bounds.push(Bounds::of(&trace, node, &bounds));
            let mut support = Support::NOTHING;
            let mut shape =
                mix(node.op as u64, if node.op == Op::Const { node.value } else { node.width.into() });
            if let Some(Variable(variable)) = Variable::of(&trace, id) {
                support.0[(variable >> Variable::CLASS_SHIFT) as usize] = (variable, variable);
            }
            let has_lists = node.op != Op::Table && node.lists().next().is_some();
            let mut depend_on = |child: ExprId| {
                support.include(supports[child as usize]);
                // Only constant list entries count towards the shape, so that the length of the input's string does
                // not.
                if !has_lists || trace.node(child).op == Op::Const {
                    shape = mix(shape, shapes[child as usize]);
                }
            };
            if matches!(node.op, Op::BoxResult | Op::BoxOutput) {
                // Ignore buffer arguments. A buffer often holds all the rest of the input, which would tie every branch
                // to it.
                let arguments = trace.calls[node.a as usize].arguments.iter();
                let scalars = arguments.filter(|argument| !matches!(argument, BoxArgument::Buffer { .. }));
                scalars.flat_map(BoxArgument::expressions).copied().for_each(&mut depend_on);
            } else {
                trace.dependencies(id).for_each(&mut depend_on);
            }
            (supports[id as usize], shapes[id as usize]) = (support, shape);
        }
        Self {
            trace,
            input,
            constraints,
            locked: Vec::new(),
            supports,
            bounds,
            shapes,
            marks: vec![0; count],
        }
    }

    pub(super) fn shape(&self, id: ExprId) -> u64 {
        self.shapes[id as usize]
    }

    /// Returns false if the expression's bounds show that no input can satisfy the constraint.
    pub(super) fn may_meet(&self, constraint: &Constraint) -> bool {
        self.bounds[constraint.expr as usize]
            .admit(&constraint.allowed, self.trace.node(constraint.expr).width)
    }

    pub(super) fn is_locked(&self, stream: Stream, offset: usize) -> bool {
        self.locked.iter().any(|span| span.stream == stream && span.range.contains(&offset))
    }

    /// Returns the span from the first to the last byte that an expression depends on, if they are in one stream.
    pub(super) fn bytes_of(&self, id: ExprId) -> Option<Span> {
        let (low, high) = self.supports[id as usize].0[0];
        let ((stream, start), (last_stream, last)) = (Variable(low).byte(), Variable(high).byte());
        (low <= high && stream == last_stream).then_some(Span { stream, range: start..last + 1 })
    }

    /// Whether an expression may depend on one of these sorted variables.
    pub(super) fn touches(&self, id: ExprId, variables: &[Variable]) -> bool {
        self.supports[id as usize].0.iter().any(|(low, high)| {
            low <= high
                && variables.get(variables.partition_point(|it| it.0 < *low)).is_some_and(|it| it.0 <= *high)
        })
    }

    /// If an expression is a copy of an input byte, returns that byte's variable, stream and offset.
    pub(super) fn copied_byte(&self, id: ExprId) -> Option<(Variable, Stream, usize)> {
        let (low, high) = self.supports[id as usize].0[0];
        let (stream, offset) = Variable(low).byte();
        let byte = self.input.bytes(stream).get(offset).copied().unwrap_or(0);
        let is_copy = low == high && (self.trace.node(id).value as u8).eq_ignore_ascii_case(&byte);
        is_copy.then_some((Variable(low), stream, offset))
    }

    /// Finds the input span that a list of bytes was copied from, up to a NUL. Also returns the number of list entries
    /// before that span.
    pub(super) fn locate(&self, list: &[ExprId]) -> Option<(usize, Span)> {
        let is_nul = |id: &ExprId| self.trace.node(*id).value == 0;
        let text = &list[..list.iter().position(is_nul).map_or(list.len(), |nul| nul + 1)];
        let (skipped, (_, stream, start)) =
            text.iter().enumerate().find_map(|(index, id)| Some((index, self.copied_byte(*id)?)))?;
        let follows = |(step, id): &(usize, &ExprId)| {
            !is_nul(id) && self.copied_byte(**id).is_some_and(|it| (it.1, it.2) == (stream, start + step))
        };
        let end = start + text[skipped..].iter().enumerate().take_while(follows).count();
        (end <= self.input.bytes(stream).len()).then_some((skipped, Span { stream, range: start..end }))
    }

    /// Like [`Path::locate`], for the first argument of a black-box call that contains text from the input.
    pub(super) fn locate_argument(&self, call: &BoxCall) -> Option<(usize, Span)> {
        call.arguments.iter().find_map(|argument| match argument {
            BoxArgument::Buffer { bytes, .. } => self.locate(bytes),
            BoxArgument::Integer(_) | BoxArgument::Float(_) => None,
        })
    }

    /// The concrete values of a list of bytes, up to a NUL.
    pub(super) fn string(&self, list: &[ExprId]) -> Vec<u8> {
        list.iter().map(|id| self.trace.node(*id).value as u8).take_while(|byte| *byte != 0).collect()
    }

    /// The concrete values of a list of bytes.
    pub(super) fn text(&self, list: &[ExprId]) -> Vec<u8> {
        list.iter().map(|id| self.trace.node(*id).value as u8).collect()
    }

    /// The constant strings that the input was compared with, also those from tables.
    pub(crate) fn compared_strings(&self) -> impl Iterator<Item = Vec<u8>> + '_ {
        let comparisons =
            self.trace.nodes.iter().filter(|node| is_string_comparison(node.op) || node.op == Op::Search);
        let lists = comparisons.flat_map(|node| node.lists()).map(|list| self.trace.list(list));
        let constant = lists.filter(|list| list.iter().all(|id| self.trace.node(*id).op == Op::Const));
        constant.take(MAX_RECORDS).map(|list| self.text(list)).map(|mut text| {
            text.pop_if(|byte| *byte == 0);
            text
        })
    }

    /// Samples the indices of records, in random order.
    pub(super) fn sample_of_records(&self, rng: &mut Rng) -> Vec<usize> {
        let mut indices: Vec<usize> = (0..self.trace.records.len()).collect();
        rng.shuffle(&mut indices);
        indices.truncate(MAX_RECORDS);
        indices
    }
}

pub(super) fn is_string_comparison(op: Op) -> bool {
    matches!(op, Op::MemCmp | Op::StrCmp | Op::StrCaseCmp)
}

/// A fast hash of two numbers. A collision costs one goal at most.
pub(super) fn mix(hash: u64, value: u64) -> u64 {
    (hash.rotate_left(23) ^ value).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

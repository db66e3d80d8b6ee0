//! Reads an execution trace from shared memory.
//!
//! A program with a memory error can corrupt its own execution trace. Anything that is not well formed is replaced by a
//! constant or dropped, so that users of a [`ExecutionTrace`] can index it without checks.

use std::mem::offset_of;

use inquest_symex_abi::shared::{
    MAX_BOXES, MAX_LIST_WORDS, MAX_NODES, MAX_RECORDS, RawArgument, RawBox, RawNode, RawRecord, RecordKind,
    Report, Shared,
};

use crate::evaluate::mask;
use crate::memory::{SharedMemory, until_nul};
use crate::{
    BoxArgument, BoxCall, Event, ExecutionTrace, ExprId, Input, Node, Op, Outcome, Program, Record, SiteKind,
    Stream, ValueKind,
};

const CHECKED_TABLES: usize = 61;

pub(crate) fn read(
    memory: &SharedMemory,
    report: &Report,
    program: &Program,
    input: &Input,
    outcome: Outcome,
) -> ExecutionTrace {
    let node_count = MAX_NODES.min(report.node_count as usize);
    let trace = ExecutionTrace {
        outcome,
        nodes: Vec::with_capacity(node_count),
        lists: memory
            .read_each(offset_of!(Shared, lists), MAX_LIST_WORDS.min(report.list_words as usize))
            .collect(),
        records: Vec::new(),
        calls: Vec::new(),
        truncated: report.truncated != 0,
    };
    let args = input.args.iter().map(|arg| until_nul(arg)).collect();
    let widths = Vec::with_capacity(node_count);
    let mut reader = Reader { trace, widths, program, input, args, tables: [None; CHECKED_TABLES] };
    reader.trace.nodes.push(constant(0, 1));
    reader.widths.push(0);

    // A black-box call is read after the nodes of its arguments, and before the first node that refers to it.
    let mut boxes =
        memory.read_each::<RawBox>(offset_of!(Shared, boxes), MAX_BOXES.min(report.box_count as usize));
    for id in 1..node_count {
        let raw: RawNode = memory.read(offset_of!(Shared, nodes) + id * size_of::<RawNode>());
        let refers_to_box = raw.op == Op::BoxResult as u16 || raw.op == Op::BoxOutput as u16;
        while refers_to_box && reader.trace.calls.len() <= raw.a as usize {
            let Some(call) = boxes.next().and_then(|raw| reader.call(&raw)) else { break };
            reader.trace.calls.push(call);
        }
        reader.add_node(raw);
    }
    let records =
        memory.read_each(offset_of!(Shared, records), MAX_RECORDS.min(report.record_count as usize));
    let mut kept = Vec::with_capacity(records.size_hint().0);
    kept.extend(records.filter_map(|raw| reader.record(raw)));
    reader.trace.records = kept;
    reader.trace
}

struct Reader<'a> {
    trace: ExecutionTrace,
    /// The width of each node, with zero for the placeholder. Most checks need only widths, and this compact copy stays
    /// in the CPU cache.
    widths: Vec<u8>,
    program: &'a Program,
    input: &'a Input,
    args: Vec<&'a [u8]>,
    /// Recently validated tables. A loop looks up the same table many times, and one check is enough.
    tables: [Option<(u32, u8)>; CHECKED_TABLES],
}

fn constant(value: u64, width: u8) -> Node {
    Node { op: Op::Const, width, a: 0, b: 0, c: 0, value }
}

impl Reader<'_> {
    #[inline]
    fn add_node(&mut self, raw: RawNode) {
        let width = raw.width.clamp(1, 64) as u8;
        let op = Op::ALL.get(usize::from(raw.op)).copied().unwrap_or(Op::Const);
        let node = Node { op, width, a: raw.a, b: raw.b, c: raw.c, value: raw.value & mask(width) };
        if op != Op::Const && self.is_well_formed(&node) {
            self.trace.nodes.push(node);
        } else {
            self.trace.nodes.push(constant(node.value, width));
        }
        self.widths.push(width);
    }

    /// The width of an expression that has been read already.
    fn width(&self, id: ExprId) -> Option<u8> {
        self.widths.get(id as usize).copied().filter(|width| *width != 0)
    }

    fn list(&self, list: u32, width: u8) -> Option<&[ExprId]> {
        let (length, rest) = self.trace.lists.get(list as usize..)?.split_first()?;
        rest.get(..*length as usize).filter(|entries| entries.iter().all(|id| self.width(*id) == Some(width)))
    }

    fn stream(&self, code: u32) -> Option<&[u8]> {
        match crate::stream_of(code) {
            Stream::Stdin => Some(&self.input.stdin),
            Stream::File => self.input.file.as_deref(),
            Stream::Arg(index) => self.args.get(index as usize).copied(),
            Stream::NamedFile(index) => self.input.named_files.get(index as usize).map(|file| &*file.1),
            Stream::Variable(index) => self.input.env.get(index as usize).map(|variable| &*variable.1),
        }
    }

    fn is_table(&mut self, list: u32, width: u8) -> bool {
        let slot = list as usize % CHECKED_TABLES;
        if self.tables[slot] != Some((list, width)) && self.list(list, width).is_some_and(|it| !it.is_empty())
        {
            self.tables[slot] = Some((list, width));
        }
        self.tables[slot] == Some((list, width))
    }

    #[inline]
    fn is_well_formed(&mut self, node: &Node) -> bool {
        use Op::*;
        // An operand that is not an earlier expression gets a width of zero, which every rule rejects.
        let width_of = |id| self.width(id).unwrap_or(0);
        let (a, b) = (width_of(node.a), width_of(node.b));
        let (width, is_float) = (node.width, |width| matches!(width, 32 | 64));
        match node.op {
            Const => true,
            // The program may have modified its input, or pushed different bytes back into a stream.
            Input => self.stream(node.a).and_then(|bytes| bytes.get(node.b as usize..)).is_some_and(|rest| {
                width == 8 && node.value == u64::from(rest.first().copied().unwrap_or(0))
            }),
            Length => {
                width == 64 && self.stream(node.a).is_some_and(|bytes| bytes.len() as u64 == node.value)
            }
            ArgCount => width == 32 && node.value == self.args.len() as u64,
            Add | Sub | Mul | UDiv | SDiv | URem | SRem | Shl | LShr | AShr | And | Or | Xor => {
                a == width && b == width
            }
            Eq | Ne | Ult | Ule | Slt | Sle => a != 0 && a == b && width == 1,
            ZExt | SExt => a != 0 && a < width,
            Extract => u64::from(node.b) + u64::from(width) <= u64::from(a),
            Concat => a != 0 && b != 0 && a + b == width,
            Ite => a == 1 && b == width && width_of(node.c) == width,
            FAdd | FSub | FMul | FDiv => is_float(width) && a == width && b == width,
            FCmp => is_float(a) && a == b && width == 1,
            FpToSi | FpToUi => is_float(a),
            SiToFp | UiToFp => a != 0 && is_float(width),
            FpResize => is_float(a) && is_float(width),
            Table => a == 64 && self.is_table(node.b, width),
            Find => a == 8 && width == 64 && self.list(node.b, 8).is_some(),
            Search | MemCmp | StrCmp | StrCaseCmp => node.lists().all(|list| self.list(list, 8).is_some()),
            BoxResult | BoxOutput => (node.a as usize) < self.trace.calls.len(),
        }
    }

    fn call(&self, raw: &RawBox) -> Option<BoxCall> {
        let site = self.program.site_at(raw.site)?;
        let SiteKind::Call { callee, result } = &self.program.sites[site as usize].kind else { return None };
        let argument = |raw: &RawArgument| match raw.kind {
            kind if kind == ValueKind::Pointer as u32 => {
                Some(BoxArgument::Buffer { address: raw.address, bytes: self.list(raw.operand, 8)?.to_vec() })
            }
            kind if kind == ValueKind::Float as u32 => {
                self.width(raw.operand).map(|_| BoxArgument::Float(raw.operand))
            }
            _ => self.width(raw.operand).map(|_| BoxArgument::Integer(raw.operand)),
        };
        Some(BoxCall {
            site,
            function: callee.clone(),
            is_callable: callee.is_some() && raw.is_callable != 0,
            arguments: raw
                .arguments
                .get(..raw.argument_count.into())?
                .iter()
                .map(argument)
                .collect::<Option<_>>()?,
            result_kind: *result,
            result: raw.result & mask(raw.result_width),
            result_width: raw.result_width.min(64),
        })
    }

    fn record(&self, raw: RawRecord) -> Option<Record> {
        let (site, expr, width) = (self.program.site_at(raw.site)?, raw.expr, self.width(raw.expr)?);
        let event = match (*RecordKind::ALL.get(raw.kind as usize)?, &self.program.sites[site as usize].kind)
        {
            (RecordKind::Branch, SiteKind::Branch { .. }) if width == 1 => {
                Event::Branch { condition: expr, taken: self.trace.node(expr).value != 0 }
            }
            (RecordKind::Switch, SiteKind::Switch { width: expected, .. }) if width == *expected => {
                Event::Switch { value: expr }
            }
            (RecordKind::Suggestion, SiteKind::Call { .. }) if width == 1 => {
                Event::Suggestion { condition: expr }
            }
            (RecordKind::Divisor, _) => Event::Divisor { divisor: expr },
            (RecordKind::Index, _) if width == 64 => Event::Index { index: expr, count: raw.size },
            (kind @ (RecordKind::Access | RecordKind::PinnedAccess), _) if width == 64 => Event::Access {
                address: expr,
                size: raw.size.try_into().ok()?,
                object: Some(raw.object_start..raw.object_end).filter(|object| !object.is_empty()),
                pinned: kind == RecordKind::PinnedAccess,
            },
            _ => return None,
        };
        Some(Record { site, occurrence: raw.occurrence, event })
    }
}

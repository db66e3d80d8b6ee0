//! What a traced run learned: expressions, the decisions that depended on them, and closed boxes.

use std::ops::Range;

use inquest_symex_abi::shared::{STREAM_FIRST_ARG, STREAM_FIRST_NAMED_FILE, STREAM_FIRST_VARIABLE};

use crate::{ExprId, Node, Op, Outcome, SiteId, ValueKind};

#[derive(Clone, Debug)]
pub struct Trace {
    pub outcome: Outcome,
    /// Indexed by [`ExprId`]. The first node is a placeholder that nothing uses.
    pub nodes: Vec<Node>,
    /// Every list as its length followed by its entries. [`Trace::list`] reads one.
    pub lists: Vec<u32>,
    pub records: Vec<Record>,
    pub calls: Vec<BoxCall>,
    /// The arena filled up, so the end of the run is missing.
    pub truncated: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub site: SiteId,
    /// How often the site had run before, whether or not it depended on the input.
    pub occurrence: u32,
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    Branch {
        condition: ExprId,
        taken: bool,
    },
    /// The site lists the cases, and the witness of `value` tells which was taken.
    Switch {
        value: ExprId,
    },
    /// A library function would have acted differently if the condition had held.
    Suggestion {
        condition: ExprId,
    },
    /// An integer division, which crashes if `divisor` is zero.
    Divisor {
        divisor: ExprId,
    },
    /// A signed 64-bit index into an array of `count` elements.
    Index {
        index: ExprId,
        count: u64,
    },
    /// An access of `size` bytes, which crashes if `address` is null or leaves `object`. The bounds
    /// are known under AddressSanitizer. `pinned` says that what follows assumes the witness address.
    Access {
        address: ExprId,
        size: u32,
        object: Option<Range<u64>>,
        pinned: bool,
    },
}

/// A call, with arguments that depend on the input, to a function with no instrumented body.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BoxCall {
    pub site: SiteId,
    /// The symbol, unless the call went through a pointer.
    pub function: Option<String>,
    /// The function has a name, and the arguments are all that it needs.
    pub is_callable: bool,
    pub arguments: Vec<BoxArgument>,
    pub result_kind: Option<ValueKind>,
    /// What it returned, with zeros above `result_width` bits.
    pub result: u64,
    pub result_width: u8,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BoxArgument {
    /// An integer, or a pointer to nothing readable.
    Integer(ExprId),
    Float(ExprId),
    /// A pointer, and the bytes behind it before the call.
    Buffer {
        address: u64,
        bytes: Vec<ExprId>,
    },
}

/// An argument for a native call of a closed box.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    /// An integer or the bits of a float.
    Scalar(u64),
    Buffer(Vec<u8>),
}

/// The effects of one native call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Returned {
    pub result: u64,
    /// For each argument, the first bytes behind it after the call. Empty for a scalar.
    pub outputs: Vec<Vec<u8>>,
}

impl Returned {
    /// The value that this call gives to a `BoxResult` or `BoxOutput` node.
    pub fn value_of(&self, node: &Node) -> Option<u64> {
        match node.op {
            Op::BoxResult => Some(self.result),
            Op::BoxOutput => {
                let output = self.outputs.get(node.b as usize)?.get(node.c as usize..)?;
                let bytes = output.get(..usize::from(node.width / 8))?;
                Some(bytes.iter().rev().fold(0, |value, byte| value << 8 | u64::from(*byte)))
            }
            _ => None,
        }
    }
}

/// What a branch or a switch saw.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Probe {
    /// The side of a branch. False for a switch.
    pub taken: bool,
    /// The operands of the site's comparison, if it has one. A switch has its value in `left`.
    pub left: u64,
    pub right: u64,
}

impl Trace {
    #[inline]
    pub fn node(&self, id: ExprId) -> &Node {
        &self.nodes[id as usize]
    }

    /// The entries of a list that a node refers to.
    #[inline]
    pub fn list(&self, list: u32) -> &[ExprId] {
        let start = list as usize + 1;
        &self.lists[start..start + self.lists[list as usize] as usize]
    }

    /// The expressions that a node is computed from. A table's constant entries are left out.
    pub fn dependencies(&self, id: ExprId) -> impl Iterator<Item = ExprId> + '_ {
        let node = self.node(id);
        let lists = node.lists().filter(|_| node.op != Op::Table).flat_map(|list| self.list(list));
        let call = matches!(node.op, Op::BoxResult | Op::BoxOutput).then(|| &self.calls[node.a as usize]);
        let arguments = call.into_iter().flat_map(|call| &call.arguments).flat_map(BoxArgument::expressions);
        node.operands().chain(lists.chain(arguments).copied())
    }

    /// The arguments that a closed box had in this run.
    pub fn concrete_arguments(&self, call: &BoxCall) -> Vec<Value> {
        let concrete = |argument: &BoxArgument| match argument {
            BoxArgument::Integer(id) | BoxArgument::Float(id) => Value::Scalar(self.node(*id).value),
            BoxArgument::Buffer { bytes, .. } => {
                Value::Buffer(bytes.iter().map(|id| self.node(*id).value as u8).collect())
            }
        };
        call.arguments.iter().map(concrete).collect()
    }
}

impl BoxArgument {
    pub fn expressions(&self) -> &[ExprId] {
        match self {
            Self::Integer(id) | Self::Float(id) => std::slice::from_ref(id),
            Self::Buffer { bytes, .. } => bytes,
        }
    }
}

/// The stream that the `a` of an `Input` or `Length` node stands for.
pub fn stream_of(code: u32) -> crate::Stream {
    match code as usize {
        0 => crate::Stream::Stdin,
        1 => crate::Stream::File,
        STREAM_FIRST_ARG..STREAM_FIRST_VARIABLE => crate::Stream::Arg(code - STREAM_FIRST_ARG as u32),
        STREAM_FIRST_VARIABLE..STREAM_FIRST_NAMED_FILE => {
            crate::Stream::Variable(code - STREAM_FIRST_VARIABLE as u32)
        }
        _ => crate::Stream::NamedFile(code - STREAM_FIRST_NAMED_FILE as u32),
    }
}

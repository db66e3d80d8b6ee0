//! The execution trace of one run: its expressions, the decisions that depended on them, and its black-box calls.

use std::ops::Range;

use inquest_symex_abi::shared::{STREAM_FIRST_ARG, STREAM_FIRST_NAMED_FILE, STREAM_FIRST_VARIABLE};

use crate::{ExprId, Node, Op, Outcome, SiteId, ValueKind};

/// The execution trace of one run.
#[derive(Clone, Debug)]
pub struct ExecutionTrace {
    pub outcome: Outcome,
    /// Indexed by [`ExprId`]. The first node is a placeholder that nothing uses.
    pub nodes: Vec<Node>,
    /// All lists, each stored as its length followed by its entries. Use [`ExecutionTrace::list`] to read a list.
    pub lists: Vec<u32>,
    pub records: Vec<Record>,
    pub calls: Vec<BoxCall>,
    /// Whether the shared memory filled up, so that the end of the run is missing.
    pub truncated: bool,
}

/// One execution of a site whose behaviour depended on the input.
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
    /// A switch. The site lists the cases, and the concrete value of `value` shows which case was taken.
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
    /// An access of `size` bytes, which crashes if `address` is null or outside `object`. The object's bounds are known
    /// only under AddressSanitizer. `pinned` means that the rest of the execution trace assumes the concrete address.
    Access {
        address: ExprId,
        size: u32,
        object: Option<Range<u64>>,
        pinned: bool,
    },
}

/// A black-box call: a call to an uninstrumented function, with arguments that depend on the input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BoxCall {
    pub site: SiteId,
    /// The symbol, unless the call went through a pointer.
    pub function: Option<String>,
    /// Whether the function can be called on its own: it has a name, and needs nothing but its arguments.
    pub is_callable: bool,
    pub arguments: Vec<BoxArgument>,
    pub result_kind: Option<ValueKind>,
    /// The return value. Bits above `result_width` are zero.
    pub result: u64,
    pub result_width: u8,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BoxArgument {
    /// An integer, or a pointer to unreadable memory.
    Integer(ExprId),
    Float(ExprId),
    /// A pointer, and the bytes that it pointed to before the call.
    Buffer {
        address: u64,
        bytes: Vec<ExprId>,
    },
}

/// An argument for a direct call of a black-box function.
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
    /// For each argument, the first bytes of its buffer after the call. Empty for a scalar.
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

/// The values observed at one execution of a branch or a switch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Probe {
    /// The side that a branch took. False for a switch.
    pub taken: bool,
    /// The operands of the site's comparison, if it has one. A switch has its value in `left`.
    pub left: u64,
    pub right: u64,
}

impl ExecutionTrace {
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

    /// The concrete arguments that a black-box call had in this run.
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

/// Converts a stream code, which is the `a` of an `Input` or `Length` node, into a stream.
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

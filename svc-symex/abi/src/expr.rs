//! Symbolic expressions over the input, in the form in which a traced run writes them to shared memory.
//!
//! Every expression is a bit-vector of 1 to 64 bits. A condition has one bit and a pointer has 64. Floating-point
//! operations take and return IEEE 754 bit patterns of 32 or 64 bits. A `long double` is approximated by the nearest
//! `double`.

use crate::shared::codes;

/// An index into the list of nodes. Operands always have smaller ids than the node that uses them.
pub type ExprId = u32;

/// One operation. The documentation of [`Op`] explains `a`, `b` and `c`. Unused fields are zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub op: Op,
    /// The width of the result in bits.
    pub width: u8,
    pub a: u32,
    pub b: u32,
    pub c: u32,
    /// The concrete value that the run computed. Bits above `width` are zero.
    pub value: u64,
}

codes! {
    /// The operation of a node. Unless stated otherwise, `a` and `b` are expressions of equal width.
    Op {
        /// The constant `value`.
        Const,
        /// The byte at offset `b` of the stream with code `a`. If the offset equals the stream's length, the node is an
        /// argument's terminating NUL, or the next byte that a longer stream would have.
        Input,
        /// The length of the stream with code `a`, in 64 bits.
        Length,
        /// The number of generated arguments, in 32 bits.
        ArgCount,
        Add,
        Sub,
        Mul,
        UDiv,
        SDiv,
        URem,
        SRem,
        Shl,
        LShr,
        AShr,
        And,
        Or,
        Xor,
        Eq,
        Ne,
        Ult,
        Ule,
        Slt,
        Sle,
        /// `a`, zero-extended.
        ZExt,
        /// `a`, sign-extended.
        SExt,
        /// `width` bits of `a`, from bit number `b` upwards.
        Extract,
        /// The concatenation of `a` (high bits) and `b` (low bits).
        Concat,
        /// `b` if the condition `a` holds, otherwise `c`.
        Ite,
        FAdd,
        FSub,
        FMul,
        FDiv,
        /// Whether the relation of `a` to `b` is in the mask `c`: 1 equal, 2 greater, 4 less, 8 unordered.
        FCmp,
        /// The float `a`, truncated to a signed integer.
        FpToSi,
        /// The float `a`, truncated to an unsigned integer.
        FpToUi,
        SiToFp,
        UiToFp,
        /// The float `a`, converted between single and double precision.
        FpResize,
        /// Entry number `a` (64 bits) of the list `b`, whose entries are constants.
        Table,
        /// The position of the first byte of the list `b` that equals the byte `a`, or the list's length.
        Find,
        /// The position at which the byte list `b` first occurs in the list `a`, or the length of `a`. Case is ignored
        /// if `c` is 1.
        Search,
        /// Compares the byte lists `a` and `b`, up to the length of the shorter list. Only the result's sign is
        /// meaningful.
        MemCmp,
        /// Like `MemCmp`, but stops after a NUL. Each list includes its string's NUL unless a limit truncated the list.
        StrCmp,
        /// Like `StrCmp`, but ignores ASCII case.
        StrCaseCmp,
        /// The return value of black-box call number `a`. A black box (a "closed box" in IFSE) is a function that is
        /// neither instrumented nor modelled.
        BoxResult,
        /// The value that black-box call number `a` wrote at byte offset `c` of the buffer in its argument number `b`.
        /// If `b` is beyond the last argument, the buffer is the one that the call returned.
        BoxOutput,
    }
}

impl Node {
    /// How many of `a`, `b` and `c` are expressions.
    #[inline]
    pub fn operand_count(&self) -> usize {
        use Op::*;
        match self.op {
            Const | Input | Length | ArgCount | Search | MemCmp | StrCmp | StrCaseCmp | BoxResult
            | BoxOutput => 0,
            ZExt | SExt | Extract | FpToSi | FpToUi | SiToFp | UiToFp | FpResize | Table | Find => 1,
            Ite => 3,
            _ => 2,
        }
    }

    /// The operands among `a`, `b` and `c` that are expressions.
    #[inline]
    pub fn operands(&self) -> impl Iterator<Item = ExprId> + use<> {
        let all = [self.a, self.b, self.c];
        (0..self.operand_count()).map(move |index| all[index])
    }

    /// The operands among `a` and `b` that are lists.
    #[inline]
    pub fn lists(&self) -> impl Iterator<Item = u32> + use<> {
        let first = match self.op {
            Op::Search | Op::MemCmp | Op::StrCmp | Op::StrCaseCmp => 0,
            Op::Table | Op::Find => 1,
            _ => 2,
        };
        let both = [self.a, self.b];
        (first..both.len()).map(move |index| both[index])
    }
}

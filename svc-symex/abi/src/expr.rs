//! Expressions over the input, as a traced run writes them to its arena.
//!
//! Every expression is a bit-vector of 1 to 64 bits. A condition has one bit, a pointer 64, and the
//! floating-point operations read and give IEEE 754 bit patterns of 32 or 64 bits. A `long double`
//! is taken for the nearest `double`.

use crate::shared::codes;

/// An index into the arena. Operands always have smaller ids than the node that uses them.
pub type ExprId = u32;

/// One operation. The documentation of [`Op`] says what `a`, `b` and `c` hold; unused ones are zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub op: Op,
    /// The width of the result in bits.
    pub width: u8,
    pub a: u32,
    pub b: u32,
    pub c: u32,
    /// The witness: the value that the run computed, with zeros above `width`.
    pub value: u64,
}

codes! {
    /// What a node computes. Unless said otherwise, `a` and `b` are expressions of equal width.
    Op {
        /// The constant `value`.
        Const,
        /// The byte at offset `b` of the stream with code `a`. The offset may equal the stream's length:
        /// that is an argument's terminating NUL, or the byte that a longer stream would have.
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
        /// `a`, widened with zeros.
        ZExt,
        /// `a`, widened with its sign.
        SExt,
        /// `width` bits of `a`, from bit number `b` upwards.
        Extract,
        /// The bits of `a` above those of `b`.
        Concat,
        /// `b` if the condition `a` holds, otherwise `c`.
        Ite,
        FAdd,
        FSub,
        FMul,
        FDiv,
        /// Whether the relation of `a` to `b` is in the mask `c`: 1 equal, 2 greater, 4 less, 8 unordered.
        FCmp,
        /// The float `a`, cut towards zero to a signed integer.
        FpToSi,
        /// The float `a`, cut towards zero to an unsigned integer.
        FpToUi,
        SiToFp,
        UiToFp,
        /// The float `a` in the other precision.
        FpResize,
        /// Entry number `a` (64 bits) of the list `b`, whose entries are constants.
        Table,
        /// The position of the first byte of the list `b` that equals the byte `a`, or the list's length.
        Find,
        /// Where the byte list `b` first occurs in the list `a`, or the length of `a`. Case is ignored if `c` is one.
        Search,
        /// Compares the byte lists `a` and `b` as far as the shorter goes. Only the sign is meaningful.
        MemCmp,
        /// As `MemCmp`, but stops after a NUL. Each list holds its string's NUL unless a limit cut it.
        StrCmp,
        /// As `StrCmp`, ignoring ASCII case.
        StrCaseCmp,
        /// What closed-box call number `a` returned.
        BoxResult,
        /// What closed-box call number `a` wrote at byte offset `c` behind its argument number `b`.
        /// A number past the arguments stands for the pointer that it returned.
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

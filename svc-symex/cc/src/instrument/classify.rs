//! Classifies instructions and types. The survey and the instrumentation share these functions, because they must
//! agree.

use inquest_symex_abi::map::{Comparison, Predicate, ValueKind};

use crate::llvm::{IntPredicate, Opcode, Type, TypeKind, Value};

/// Intrinsics that correspond to a function of the maths library, and so are recorded as black-box calls.
#[rustfmt::skip]
const MATHS: &[&str] = &[
    "acos", "asin", "atan", "atan2", "ceil", "copysign", "cos", "cosh", "exp", "exp2", "floor", "fma", "ldexp",
    "llrint", "llround", "log", "log10", "log2", "lrint", "lround", "maxnum", "minnum", "nearbyint", "pow",
    "rint", "round", "sin", "sinh", "sqrt", "tan", "tanh", "trunc",
];

/// A type whose values can be represented by an expression.
#[derive(Clone, Copy)]
pub(super) struct Scalar {
    pub(super) kind: ValueKind,
    pub(super) width: u32,
}

pub(super) fn scalar(of: Type) -> Option<Scalar> {
    let (kind, width) = match of.kind() {
        TypeKind::INTEGER if of.int_width() <= 64 => (ValueKind::Integer, of.int_width()),
        TypeKind::FLOAT => (ValueKind::Float, 32),
        TypeKind::DOUBLE | TypeKind::X86_FP80 | TypeKind::FP128 => (ValueKind::Float, 64),
        TypeKind::POINTER if of.address_space() == 0 => (ValueKind::Pointer, 64),
        _ => return None,
    };
    Some(Scalar { kind, width })
}

/// Whether this is `long double`, whose expressions are those of the nearest `double`.
pub(super) fn is_extended(of: Type) -> bool {
    matches!(of.kind(), TypeKind::X86_FP80 | TypeKind::FP128)
}

/// Whether this is two scalars, which is how a small structure is returned.
pub(super) fn is_pair(of: Type) -> bool {
    let is_plain = |field| scalar(field).is_some() && !is_extended(field);
    of.kind() == TypeKind::STRUCT && of.field_count() == 2 && is_plain(of.field(0)) && is_plain(of.field(1))
}

/// The name of the intrinsic that an instruction calls, without `llvm.`.
pub(super) fn intrinsic(instruction: Value) -> Option<String> {
    let callee = instruction.is_call().then(|| instruction.callee())?.as_function()?;
    callee.name().strip_prefix("llvm.").map(str::to_owned)
}

/// Whether an instruction calls a function, rather than an intrinsic or inline assembly.
pub(super) fn is_real_call(instruction: Value) -> bool {
    instruction.is_call()
        && intrinsic(instruction).is_none()
        && instruction.callee().as_inline_assembly().is_none()
}

/// The library function that does what a maths intrinsic does.
pub(super) fn maths_function(instruction: Value) -> Option<String> {
    let intrinsic = intrinsic(instruction)?;
    let name = intrinsic.split('.').next().filter(|name| MATHS.contains(name))?;
    let operand = instruction.operand(0).type_of();
    let suffix = match scalar(operand)?.width {
        32 => "f",
        _ if is_extended(operand) => "l",
        _ => "",
    };
    Some(name.strip_suffix("num").map_or(format!("{name}{suffix}"), |end| format!("f{end}{suffix}")))
}

pub(super) fn is_memory_intrinsic(name: &str) -> bool {
    ["memcpy.p", "memcpy.inline.", "memmove.p", "memset.p", "memset.inline."]
        .iter()
        .any(|it| name.starts_with(it))
}

pub(super) fn is_conditional_branch(instruction: Value) -> bool {
    instruction.is(Opcode::BR) && instruction.successor_count() == 2
}

/// The comparison of scalars that gives this condition, if one does.
pub(super) fn comparison(condition: Value) -> Option<Comparison> {
    let predicate = match condition.as_instruction()?.opcode() {
        Opcode::FCMP => Predicate::Float(condition.float_predicate() as u8),
        Opcode::ICMP => match condition.int_predicate() {
            IntPredicate::EQ => Predicate::Eq,
            IntPredicate::NE => Predicate::Ne,
            IntPredicate::UGT => Predicate::Ugt,
            IntPredicate::UGE => Predicate::Uge,
            IntPredicate::ULT => Predicate::Ult,
            IntPredicate::ULE => Predicate::Ule,
            IntPredicate::SGT => Predicate::Sgt,
            IntPredicate::SGE => Predicate::Sge,
            IntPredicate::SLT => Predicate::Slt,
            _ => Predicate::Sle,
        },
        _ => return None,
    };
    let width = scalar(condition.operand(0).type_of())?.width as u8;
    Some(Comparison { predicate, width, constant: condition.operands().find_map(Value::integer) })
}

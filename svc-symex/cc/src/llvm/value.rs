//! Values, blocks and debug locations.

use std::ffi::{CStr, CString, c_char};
use std::iter::successors;

use super::{Block, Context, Metadata, Type, Value, copy_bytes, copy_text};

handles!(Use, Comdat);

macro_rules! codes {
    ($type:ident: $($name:ident = $code:literal),* $(,)?) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        #[repr(transparent)]
        pub(crate) struct $type(u32);

        impl $type { $(pub(crate) const $name: Self = Self($code);)* }
    };
}

codes! { Opcode:
    RET = 1, BR = 2, SWITCH = 3, INDIRECT_BR = 4, INVOKE = 5, UNREACHABLE = 7,
    ADD = 8, FADD = 9, SUB = 10, FSUB = 11, MUL = 12, FMUL = 13,
    UDIV = 14, SDIV = 15, FDIV = 16, UREM = 17, SREM = 18,
    SHL = 20, LSHR = 21, ASHR = 22, AND = 23, OR = 24, XOR = 25,
    ALLOCA = 26, LOAD = 27, STORE = 28, GEP = 29,
    TRUNC = 30, ZEXT = 31, SEXT = 32, FP_TO_UI = 33, FP_TO_SI = 34, UI_TO_FP = 35, SI_TO_FP = 36,
    FP_TRUNC = 37, FP_EXT = 38, PTR_TO_INT = 39, INT_TO_PTR = 40, BITCAST = 41,
    ICMP = 42, FCMP = 43, PHI = 44, CALL = 45, SELECT = 46, EXTRACT_VALUE = 53, INSERT_VALUE = 54,
    LANDING_PAD = 59, FNEG = 66, CALL_BR = 67, FREEZE = 68,
}
codes! { IntPredicate:
    EQ = 32, NE = 33, UGT = 34, UGE = 35, ULT = 36, ULE = 37, SGT = 38, SGE = 39, SLT = 40,
}
codes! { Linkage: EXTERNAL = 0, AVAILABLE_EXTERNALLY = 1, APPENDING = 7, INTERNAL = 8, PRIVATE = 9 }

const FUNCTION_ATTRIBUTES: u32 = u32::MAX;
const HIDDEN: u32 = 1;
const MUST_TAIL: u32 = 2;

foreign! {
    fn attribute_kind(name: *const c_char, length: usize) -> u32 = LLVMGetEnumAttributeKindForName;
    fn attribute(context: Context, kind: u32, value: u64) -> Metadata = LLVMCreateEnumAttribute;
}

impl Value {
    foreign! {
        pub(crate) fn type_of(self) -> Type = LLVMTypeOf;
        pub(crate) fn as_instruction(self) -> Option<Value> = LLVMIsAInstruction;
        pub(crate) fn as_function(self) -> Option<Value> = LLVMIsAFunction;
        pub(crate) fn as_global_variable(self) -> Option<Value> = LLVMIsAGlobalVariable;
        pub(crate) fn as_constant(self) -> Option<Value> = LLVMIsAConstant;
        pub(crate) fn as_constant_struct(self) -> Option<Value> = LLVMIsAConstantStruct;
        pub(crate) fn as_constant_array(self) -> Option<Value> = LLVMIsAConstantArray;
        pub(crate) fn as_inline_assembly(self) -> Option<Value> = LLVMIsAInlineAsm;
        fn as_constant_integer(self) -> Option<Value> = LLVMIsAConstantInt;
        fn as_constant_data(self) -> Option<Value> = LLVMIsAConstantDataArray;
        fn raw_name(self, length: *mut usize) -> *const c_char = LLVMGetValueName2;
        fn raw_integer(self) -> u64 = LLVMConstIntGetZExtValue;
        fn raw_is_string(self) -> i32 = LLVMIsConstantString;
        fn raw_string(self, length: *mut usize) -> *const c_char = LLVMGetAsString;
        fn first_use(self) -> Option<Use> = LLVMGetFirstUse;
        pub(crate) fn replace_uses(self, replacement: Value) = LLVMReplaceAllUsesWith;
        pub(crate) fn operand(self, index: u32) -> Value = LLVMGetOperand;
        pub(crate) fn operand_count(self) -> u32 = LLVMGetNumOperands;
        pub(crate) fn set_operand(self, index: u32, value: Value) = LLVMSetOperand;

        // Constant expressions.
        pub(crate) fn constant_to_integer(self, to: Type) -> Value = LLVMConstPtrToInt;
        pub(crate) fn constant_minus(self, other: Value) -> Value = LLVMConstSub;
        pub(crate) fn constant_truncated(self, to: Type) -> Value = LLVMConstTrunc;

        // Instructions.
        pub(crate) fn opcode(self) -> Opcode = LLVMGetInstructionOpcode;
        pub(crate) fn next_instruction(self) -> Option<Value> = LLVMGetNextInstruction;
        pub(crate) fn duplicate(self) -> Value = LLVMInstructionClone;
        pub(crate) fn detach(self) = LLVMInstructionRemoveFromParent;
        pub(crate) fn location(self) -> Option<Metadata> = LLVMInstructionGetDebugLoc;
        pub(super) fn set_metadata(self, kind: u32, node: Value) = LLVMSetMetadata;
        pub(crate) fn int_predicate(self) -> IntPredicate = LLVMGetICmpPredicate;
        pub(crate) fn float_predicate(self) -> u32 = LLVMGetFCmpPredicate;
        pub(crate) fn allocated_type(self) -> Type = LLVMGetAllocatedType;
        pub(crate) fn indexed_type(self) -> Type = LLVMGetGEPSourceElementType;
        pub(crate) fn set_volatile(self, volatile: i32) = LLVMSetVolatile;
        pub(crate) fn successor(self, index: u32) -> Block = LLVMGetSuccessor;
        pub(crate) fn successor_count(self) -> u32 = LLVMGetNumSuccessors;
        pub(crate) fn set_successor(self, index: u32, block: Block) = LLVMSetSuccessor;
        pub(crate) fn condition(self) -> Value = LLVMGetCondition;
        pub(crate) fn callee(self) -> Value = LLVMGetCalledValue;
        pub(crate) fn called_type(self) -> Type = LLVMGetCalledFunctionType;
        pub(crate) fn argument_count(self) -> u32 = LLVMGetNumArgOperands;
        fn tail_call_kind(self) -> u32 = LLVMGetTailCallKind;
        fn raw_remove_call_attribute(self, index: u32, kind: u32) = LLVMRemoveCallSiteEnumAttribute;
        fn raw_indices(self) -> *const c_char = LLVMGetIndices;
        fn incoming_count(self) -> u32 = LLVMCountIncoming;
        fn incoming_value(self, index: u32) -> Value = LLVMGetIncomingValue;
        fn incoming_block(self, index: u32) -> Block = LLVMGetIncomingBlock;
        fn raw_add_incoming(self, values: *const Value, blocks: *const Block, count: u32) = LLVMAddIncoming;
        fn raw_case_value(self, successor: u32) -> Value = LLVMGetSwitchCaseValue;

        // Functions and global variables.
        pub(super) fn next_function(self) -> Option<Value> = LLVMGetNextFunction;
        pub(super) fn next_global(self) -> Option<Value> = LLVMGetNextGlobal;
        pub(crate) fn first_block(self) -> Option<Block> = LLVMGetFirstBasicBlock;
        pub(crate) fn subprogram(self) -> Option<Metadata> = LLVMGetSubprogram;
        pub(crate) fn linkage(self) -> Linkage = LLVMGetLinkage;
        pub(crate) fn set_linkage(self, linkage: Linkage) = LLVMSetLinkage;
        pub(crate) fn initializer(self) -> Option<Value> = LLVMGetInitializer;
        pub(crate) fn set_initializer(self, value: Value) = LLVMSetInitializer;
        pub(crate) fn set_constant(self, constant: i32) = LLVMSetGlobalConstant;
        pub(crate) fn set_thread_local(self, thread_local: i32) = LLVMSetThreadLocal;
        pub(crate) fn set_alignment(self, bytes: u32) = LLVMSetAlignment;
        pub(super) fn delete_global(self) = LLVMDeleteGlobal;
        fn raw_set_section(self, name: *const c_char) = LLVMSetSection;
        fn set_visibility(self, visibility: u32) = LLVMSetVisibility;
        fn comdat(self) -> Option<Comdat> = LLVMGetComdat;
        fn parameter_count(self) -> u32 = LLVMCountParams;
        fn parameter(self, index: u32) -> Value = LLVMGetParam;
        fn raw_attribute(self, index: u32, kind: u32) -> Option<Metadata> = LLVMGetEnumAttributeAtIndex;
        fn raw_add_attribute(self, index: u32, attribute: Metadata) = LLVMAddAttributeAtIndex;
        fn raw_remove_attribute(self, index: u32, kind: u32) = LLVMRemoveEnumAttributeAtIndex;
    }

    pub(crate) fn name(self) -> String {
        let mut length = 0;
        let start = self.raw_name(&mut length);
        // A leading byte 1 tells LLVM not to mangle the name.
        copy_text(start, length).trim_start_matches('\u{1}').to_owned()
    }

    pub(crate) fn is(self, opcode: Opcode) -> bool {
        self.as_instruction().is_some_and(|instruction| instruction.opcode() == opcode)
    }

    pub(crate) fn is_call(self) -> bool {
        self.is(Opcode::CALL) || self.is(Opcode::INVOKE)
    }

    /// Whether this is a call that nothing but a return may follow.
    pub(crate) fn is_must_tail_call(self) -> bool {
        self.is(Opcode::CALL) && self.tail_call_kind() == MUST_TAIL
    }

    /// The value of an integer constant of up to 64 bits.
    pub(crate) fn integer(self) -> Option<u64> {
        self.as_constant_integer().filter(|it| it.type_of().int_width() <= 64).map(Value::raw_integer)
    }

    /// The bytes of a constant array of `i8`.
    pub(crate) fn string(self) -> Option<Vec<u8>> {
        let mut length = 0;
        let start = self.as_constant_data().filter(|it| it.raw_is_string() != 0)?.raw_string(&mut length);
        Some(copy_bytes(start, length))
    }

    pub(crate) fn users(self) -> impl Iterator<Item = Value> {
        successors(self.first_use(), |it| it.next()).map(Use::user)
    }

    pub(crate) fn operands(self) -> impl Iterator<Item = Value> {
        (0..self.operand_count()).map(move |index| self.operand(index))
    }

    pub(crate) fn arguments(self) -> impl Iterator<Item = Value> {
        (0..self.argument_count()).map(move |index| self.operand(index))
    }

    pub(crate) fn successors(self) -> impl Iterator<Item = Block> {
        (0..self.successor_count()).map(move |index| self.successor(index))
    }

    /// The value for which a switch goes to this successor, counted from 1.
    pub(crate) fn case_value(self, successor: u32) -> Value {
        // LLVM 22 keeps the values apart from the operands.
        if self.operand_count() == 2 * self.successor_count() {
            self.operand(2 * successor)
        } else {
            self.raw_case_value(successor)
        }
    }

    /// Whether an `extractvalue` or an `insertvalue` accesses the first field.
    pub(crate) fn extracts_first(self) -> bool {
        copy_bytes(self.raw_indices(), size_of::<u32>()).iter().all(|byte| *byte == 0)
    }

    pub(crate) fn incoming(self) -> impl Iterator<Item = (Value, Block)> {
        (0..self.incoming_count()).map(move |index| (self.incoming_value(index), self.incoming_block(index)))
    }

    pub(crate) fn add_incoming(self, value: Value, block: Block) {
        self.raw_add_incoming(&value, &block, 1);
    }

    pub(crate) fn parameters(self) -> impl Iterator<Item = Value> {
        (0..self.parameter_count()).map(move |index| self.parameter(index))
    }

    pub(crate) fn is_local(self) -> bool {
        matches!(self.linkage(), Linkage::INTERNAL | Linkage::PRIVATE)
    }

    pub(crate) fn has_comdat(self) -> bool {
        self.comdat().is_some()
    }

    pub(crate) fn hide(self) {
        self.set_visibility(HIDDEN);
    }

    pub(crate) fn set_section(self, name: &str) {
        self.raw_set_section(CString::new(name).unwrap_or_default().as_ptr());
    }

    pub(crate) fn has_attribute(self, name: &CStr) -> bool {
        self.raw_attribute(FUNCTION_ATTRIBUTES, attribute_kind(name.as_ptr(), name.count_bytes())).is_some()
    }

    pub(crate) fn add_attribute(self, context: Context, name: &CStr) {
        let kind = attribute_kind(name.as_ptr(), name.count_bytes());
        self.raw_add_attribute(FUNCTION_ATTRIBUTES, attribute(context, kind, 0));
    }

    /// Removes an attribute from a function or from a call.
    pub(crate) fn remove_attribute(self, name: &CStr) {
        let kind = attribute_kind(name.as_ptr(), name.count_bytes());
        if self.is_call() {
            self.raw_remove_call_attribute(FUNCTION_ATTRIBUTES, kind);
        } else {
            self.raw_remove_attribute(FUNCTION_ATTRIBUTES, kind);
        }
    }
}

impl Use {
    foreign! {
        fn next(self) -> Option<Use> = LLVMGetNextUse;
        fn user(self) -> Value = LLVMGetUser;
    }
}

impl Block {
    foreign! {
        pub(crate) fn terminator(self) -> Value = LLVMGetBasicBlockTerminator;
        fn first_instruction(self) -> Option<Value> = LLVMGetFirstInstruction;
    }

    pub(crate) fn instructions(self) -> impl Iterator<Item = Value> {
        successors(self.first_instruction(), |it| it.next_instruction())
    }
}

impl Metadata {
    foreign! {
        pub(crate) fn line(self) -> u32 = LLVMDILocationGetLine;
        pub(crate) fn scope(self) -> Metadata = LLVMDILocationGetScope;
        pub(crate) fn inlined_at(self) -> Option<Metadata> = LLVMDILocationGetInlinedAt;
        pub(crate) fn subprogram_line(self) -> u32 = LLVMDISubprogramGetLine;
        pub(crate) fn file(self) -> Option<Metadata> = LLVMDIScopeGetFile;
        fn raw_directory(self, length: *mut u32) -> *const c_char = LLVMDIFileGetDirectory;
        fn raw_file_name(self, length: *mut u32) -> *const c_char = LLVMDIFileGetFilename;
    }

    pub(crate) fn directory(self) -> String {
        let mut length = 0;
        let start = self.raw_directory(&mut length);
        copy_text(start, length as usize)
    }

    pub(crate) fn file_name(self) -> String {
        let mut length = 0;
        let start = self.raw_file_name(&mut length);
        copy_text(start, length as usize)
    }
}

//! Creates LLVM instructions.

use std::ffi::c_char;

use super::{Block, Context, IntPredicate, Metadata, Opcode, Type, Value};

handles!(pub(crate) Builder);

type Name = *const c_char;
const UNNAMED: Name = c"".as_ptr();

impl Builder {
    foreign! {
        pub(super) fn new(context: Context) -> Builder = LLVMCreateBuilderInContext;
        pub(super) fn dispose(self) = LLVMDisposeBuilder;
        fn position_before(self, instruction: Value) = LLVMPositionBuilderBefore;
        fn position_at_end(self, block: Block) = LLVMPositionBuilderAtEnd;
        fn set_location(self, location: Option<Metadata>) = LLVMSetCurrentDebugLocation2;
        pub(crate) fn insert(self, instruction: Value) = LLVMInsertIntoBuilder;
        pub(crate) fn store(self, value: Value, address: Value) -> Value = LLVMBuildStore;
        pub(crate) fn jump(self, to: Block) -> Value = LLVMBuildBr;
        pub(crate) fn branch(self, condition: Value, then: Block, otherwise: Block) -> Value = LLVMBuildCondBr;
        fn raw_alloca(self, of: Type, name: Name) -> Value = LLVMBuildAlloca;
        fn raw_load(self, of: Type, address: Value, name: Name) -> Value = LLVMBuildLoad2;
        fn raw_phi(self, of: Type, name: Name) -> Value = LLVMBuildPhi;
        fn raw_binary(self, opcode: Opcode, left: Value, right: Value, name: Name) -> Value = LLVMBuildBinOp;
        fn raw_cast(self, opcode: Opcode, value: Value, to: Type, name: Name) -> Value = LLVMBuildCast;
        fn raw_compare(self, predicate: IntPredicate, left: Value, right: Value, name: Name) -> Value = LLVMBuildICmp;
        fn raw_select(self, condition: Value, then: Value, otherwise: Value, name: Name) -> Value = LLVMBuildSelect;
        fn raw_field(self, of: Value, index: u32, name: Name) -> Value = LLVMBuildExtractValue;
        fn raw_call(self, of: Type, callee: Value, arguments: *const Value, count: u32, name: Name) -> Value = LLVMBuildCall2;
    }

    /// Inserts before `next`, at the source position of `origin`.
    pub(crate) fn move_before(self, next: Value, origin: Value) {
        self.position_before(next);
        self.set_location(origin.location());
    }

    /// Appends to a block, without a debug location.
    pub(crate) fn move_to_end(self, block: Block) {
        self.position_at_end(block);
        self.set_location(None);
    }

    pub(crate) fn alloca(self, of: Type) -> Value {
        self.raw_alloca(of, UNNAMED)
    }

    pub(crate) fn load(self, of: Type, address: Value) -> Value {
        self.raw_load(of, address, UNNAMED)
    }

    pub(crate) fn phi(self, of: Type) -> Value {
        self.raw_phi(of, UNNAMED)
    }

    pub(crate) fn binary(self, opcode: Opcode, left: Value, right: Value) -> Value {
        self.raw_binary(opcode, left, right, UNNAMED)
    }

    /// Returns the value itself if it already has that type.
    pub(crate) fn cast(self, opcode: Opcode, value: Value, to: Type) -> Value {
        self.raw_cast(opcode, value, to, UNNAMED)
    }

    pub(crate) fn compare(self, predicate: IntPredicate, left: Value, right: Value) -> Value {
        self.raw_compare(predicate, left, right, UNNAMED)
    }

    pub(crate) fn select(self, condition: Value, then: Value, otherwise: Value) -> Value {
        self.raw_select(condition, then, otherwise, UNNAMED)
    }

    pub(crate) fn field(self, of: Value, index: u32) -> Value {
        self.raw_field(of, index, UNNAMED)
    }

    pub(crate) fn call(self, of: Type, callee: Value, arguments: &[Value]) -> Value {
        self.raw_call(of, callee, arguments.as_ptr(), arguments.len() as u32, UNNAMED)
    }
}

//! Types, and the constants made from them.

use std::ffi::{CStr, c_char};

use super::{Block, Context, Metadata, Type, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct TypeKind(u32);

impl TypeKind {
    pub(crate) const FLOAT: Self = Self(2);
    pub(crate) const DOUBLE: Self = Self(3);
    pub(crate) const X86_FP80: Self = Self(4);
    pub(crate) const FP128: Self = Self(5);
    pub(crate) const INTEGER: Self = Self(8);
    pub(crate) const STRUCT: Self = Self(10);
    pub(crate) const ARRAY: Self = Self(11);
    pub(crate) const POINTER: Self = Self(12);
}

impl Context {
    foreign! {
        pub(super) fn new() -> Context = LLVMContextCreate;
        pub(super) fn dispose(self) = LLVMContextDispose;
        pub(crate) fn void(self) -> Type = LLVMVoidTypeInContext;
        pub(crate) fn double(self) -> Type = LLVMDoubleTypeInContext;
        pub(crate) fn int(self, width: u32) -> Type = LLVMIntTypeInContext;
        fn pointer_in(self, address_space: u32) -> Type = LLVMPointerTypeInContext;
        fn raw_bytes(self, start: *const u8, length: u32, without_nul: i32) -> Value = LLVMConstStringInContext;
        fn raw_struct(self, fields: *const Value, count: u32, packed: i32) -> Value = LLVMConstStructInContext;
        fn raw_append_block(self, function: Value, name: *const c_char) -> Block = LLVMAppendBasicBlockInContext;
        fn raw_insert_block(self, before: Block, name: *const c_char) -> Block = LLVMInsertBasicBlockInContext;
        fn raw_metadata_kind(self, name: *const c_char, length: u32) -> u32 = LLVMGetMDKindIDInContext;
        fn raw_node(self, operands: *const Metadata, count: usize) -> Metadata = LLVMMDNodeInContext2;
        fn metadata_value(self, metadata: Metadata) -> Value = LLVMMetadataAsValue;
    }

    pub(crate) fn pointer(self) -> Type {
        self.pointer_in(0)
    }

    pub(crate) fn bytes(self, bytes: &[u8]) -> Value {
        self.raw_bytes(bytes.as_ptr(), bytes.len() as u32, 1)
    }

    pub(crate) fn packed_struct(self, fields: &[Value]) -> Value {
        self.raw_struct(fields.as_ptr(), fields.len() as u32, 1)
    }

    pub(crate) fn append_block(self, function: Value) -> Block {
        self.raw_append_block(function, c"".as_ptr())
    }

    pub(crate) fn insert_block(self, before: Block) -> Block {
        self.raw_insert_block(before, c"".as_ptr())
    }

    /// Attaches an empty metadata node of this kind.
    pub(crate) fn mark(self, instruction: Value, kind: &CStr) {
        let kind = self.raw_metadata_kind(kind.as_ptr(), kind.count_bytes() as u32);
        instruction.set_metadata(kind, self.metadata_value(self.raw_node(std::ptr::null(), 0)));
    }
}

impl Type {
    foreign! {
        pub(crate) fn kind(self) -> TypeKind = LLVMGetTypeKind;
        pub(crate) fn int_width(self) -> u32 = LLVMGetIntTypeWidth;
        pub(crate) fn address_space(self) -> u32 = LLVMGetPointerAddressSpace;
        pub(crate) fn element(self) -> Type = LLVMGetElementType;
        pub(crate) fn array_length(self) -> u64 = LLVMGetArrayLength2;
        pub(crate) fn field_count(self) -> u32 = LLVMCountStructElementTypes;
        pub(crate) fn parameter_count(self) -> u32 = LLVMCountParamTypes;
        pub(crate) fn field(self, index: u32) -> Type = LLVMStructGetTypeAtIndex;
        pub(crate) fn array(self, length: u64) -> Type = LLVMArrayType2;
        pub(crate) fn zero(self) -> Value = LLVMConstNull;
        fn raw_constant(self, value: u64, sign_extend: i32) -> Value = LLVMConstInt;
        fn raw_array(self, elements: *const Value, count: u64) -> Value = LLVMConstArray2;
        fn raw_function(self, parameters: *const Type, count: u32, variadic: i32) -> Type = LLVMFunctionType;
        fn raw_element_address(self, base: Value, indices: *const Value, count: u32) -> Value = LLVMConstGEP2;
    }

    /// An integer constant of this type. The value must fit.
    pub(crate) fn constant(self, value: u64) -> Value {
        self.raw_constant(value, 0)
    }

    pub(crate) fn constant_array(self, elements: &[Value]) -> Value {
        self.raw_array(elements.as_ptr(), elements.len() as u64)
    }

    /// The type of a function that returns this type.
    pub(crate) fn function(self, parameters: &[Type]) -> Type {
        self.raw_function(parameters.as_ptr(), parameters.len() as u32, 0)
    }

    /// The constant address of an element in an array of this type.
    pub(crate) fn element_address(self, base: Value, index: Value) -> Value {
        self.raw_element_address(base, &index, 1)
    }
}

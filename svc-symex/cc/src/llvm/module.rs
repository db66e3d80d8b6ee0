//! Reading, optimising and writing a translation unit.

use std::collections::HashSet;
use std::ffi::{CStr, CString, c_char};
use std::iter::successors;

use super::{Builder, Context, Linkage, Type, Value, copy_bytes, copy_message};
use crate::error::RewriteError;

handles!(Handle, Buffer, Layout, PassOptions, Failure, Machine);

/// Tells the verifier to return its findings instead of aborting.
const RETURN_STATUS: u32 = 2;

pub(crate) struct Module {
    pub(crate) context: Context,
    pub(crate) builder: Builder,
    handle: Handle,
}

impl Module {
    pub(crate) fn parse(bitcode: &[u8]) -> Result<Self, RewriteError> {
        let context = Context::new();
        let buffer = Buffer::copy(bitcode.as_ptr(), bitcode.len(), c"unit".as_ptr());
        let (mut handle, mut message) = (None, std::ptr::null());
        Handle::parse(context, buffer, &mut handle, &mut message);
        let handle = handle.ok_or_else(|| failure("read clang's bitcode", message))?;
        Ok(Self { context, builder: Builder::new(context), handle })
    }

    /// Runs the standard pipeline, but keeps the code in a form that can be traced and counted.
    pub(crate) fn optimise(&self, level: &str, prunes: bool) -> Result<(), RewriteError> {
        // Expressions are scalar, so vectorisation must be off. LLVM overrides the vectorisation options when it parses
        // an optimisation level, and only this attribute prevents that. The attribute is removed before code
        // generation, unless the user asked for it.
        const SCALAR: &CStr = c"noimplicitfloat";
        let defined = || self.functions().filter(|function| function.first_block().is_some());
        let asked_for: HashSet<String> =
            defined().filter(|it| it.has_attribute(SCALAR)).map(Value::name).collect();
        for function in defined() {
            function.add_attribute(self.context, SCALAR);
            // Without this, `a && b` becomes one branch, and then no counter shows that `a` was true.
            function.add_attribute(self.context, c"optforfuzzing");
        }
        let options = PassOptions::new();
        options.set_loop_interleaving(0);
        options.set_loop_unrolling(0);
        let passes = format!("{}default<{level}>", if prunes { "globaldce," } else { "" });
        let error = self.handle.run_passes(c_string(&passes).as_ptr(), None, options);
        options.dispose();
        defined().filter(|it| !asked_for.contains(&it.name())).for_each(|it| it.remove_attribute(SCALAR));
        error.map_or(Ok(()), |error| Err(failure("optimise it", error.into_message())))
    }

    pub(crate) fn write(&self) -> Result<Vec<u8>, RewriteError> {
        let mut message = std::ptr::null();
        if self.handle.verify(RETURN_STATUS, &mut message) != 0 {
            return Err(failure("verify the rewritten code, which is a bug in inquest-cc", message));
        }
        let buffer = self.handle.to_bitcode();
        let bitcode = copy_bytes(buffer.start(), buffer.size());
        buffer.dispose();
        Ok(bitcode)
    }

    pub(crate) fn functions(&self) -> impl Iterator<Item = Value> + use<> {
        successors(self.handle.first_function(), |function| function.next_function())
    }

    pub(crate) fn globals(&self) -> impl Iterator<Item = Value> + use<> {
        successors(self.handle.first_global(), |global| global.next_global())
    }

    /// The distance between elements of this type in an array.
    pub(crate) fn stride(&self, of: Type) -> u64 {
        self.handle.layout().stride(of)
    }

    pub(crate) fn stored_bytes(&self, of: Type) -> u64 {
        self.handle.layout().stored_bytes(of)
    }

    /// Returns the module's function with this name, and declares it if necessary.
    pub(crate) fn declared_function(&self, name: &str, of: Type) -> Value {
        let name = c_string(name);
        self.handle.function(name.as_ptr()).unwrap_or_else(|| self.handle.add_function(name.as_ptr(), of))
    }

    /// A function that another object of the same link defines.
    pub(crate) fn hidden_function(&self, name: &str, of: Type) -> Value {
        let function = self.declared_function(name, of);
        function.hide();
        function
    }

    /// A variable that another object of the same link defines.
    pub(crate) fn hidden_variable(&self, name: &str, of: Type) -> Value {
        let variable = self.handle.add_global(of, c_string(name).as_ptr());
        variable.hide();
        variable
    }

    /// Adds a variable that is private to this unit. AddressSanitizer adds no red zones to variables in named sections.
    pub(crate) fn private_variable(&self, section: &str, alignment: usize, initial: Value) -> Value {
        let variable =
            self.handle.add_global(initial.type_of(), c_string(&format!("{section}.part")).as_ptr());
        variable.set_linkage(Linkage::PRIVATE);
        variable.set_initializer(initial);
        variable.set_section(section);
        variable.set_alignment(alignment as u32);
        variable
    }

    /// Stops the optimiser and the linker from dropping variables that no code refers to.
    pub(crate) fn retain(&self, variables: &[Value]) {
        let name = c"llvm.used".as_ptr();
        let mut retained = variables.to_vec();
        if let Some(old) = self.handle.global(name) {
            retained.extend(old.initializer().into_iter().flat_map(Value::operands));
            old.delete_global();
        }
        let list = self.context.pointer().constant_array(&retained);
        let used = self.handle.add_global(list.type_of(), name);
        used.set_linkage(Linkage::APPENDING);
        used.set_initializer(list);
        used.set_section("llvm.metadata");
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        self.builder.dispose();
        self.context.dispose();
    }
}

fn failure(step: &'static str, message: *const c_char) -> RewriteError {
    RewriteError::Llvm { step, message: copy_message(message) }
}

fn c_string(text: &str) -> CString {
    CString::new(text).unwrap_or_default()
}

impl Handle {
    foreign! {
        fn parse(context: Context, buffer: Buffer, module: *mut Option<Handle>, message: *mut *const c_char) -> i32 = LLVMParseIRInContext;
        fn run_passes(self, passes: *const c_char, machine: Option<Machine>, options: PassOptions) -> Option<Failure> = LLVMRunPasses;
        fn verify(self, action: u32, message: *mut *const c_char) -> i32 = LLVMVerifyModule;
        fn to_bitcode(self) -> Buffer = LLVMWriteBitcodeToMemoryBuffer;
        fn layout(self) -> Layout = LLVMGetModuleDataLayout;
        fn first_function(self) -> Option<Value> = LLVMGetFirstFunction;
        fn first_global(self) -> Option<Value> = LLVMGetFirstGlobal;
        fn function(self, name: *const c_char) -> Option<Value> = LLVMGetNamedFunction;
        fn global(self, name: *const c_char) -> Option<Value> = LLVMGetNamedGlobal;
        fn add_function(self, name: *const c_char, of: Type) -> Value = LLVMAddFunction;
        fn add_global(self, of: Type, name: *const c_char) -> Value = LLVMAddGlobal;
    }
}

impl Buffer {
    foreign! {
        fn copy(start: *const u8, length: usize, name: *const c_char) -> Buffer = LLVMCreateMemoryBufferWithMemoryRangeCopy;
        fn start(self) -> *const c_char = LLVMGetBufferStart;
        fn size(self) -> usize = LLVMGetBufferSize;
        fn dispose(self) = LLVMDisposeMemoryBuffer;
    }
}

impl Layout {
    foreign! {
        fn stride(self, of: Type) -> u64 = LLVMABISizeOfType;
        fn stored_bytes(self, of: Type) -> u64 = LLVMStoreSizeOfType;
    }
}

impl PassOptions {
    foreign! {
        fn new() -> PassOptions = LLVMCreatePassBuilderOptions;
        fn dispose(self) = LLVMDisposePassBuilderOptions;
        fn set_loop_interleaving(self, on: i32) = LLVMPassBuilderOptionsSetLoopInterleaving;
        fn set_loop_unrolling(self, on: i32) = LLVMPassBuilderOptionsSetLoopUnrolling;
    }
}

impl Failure {
    foreign! {
        fn into_message(self) -> *const c_char = LLVMGetErrorMessage;
    }
}

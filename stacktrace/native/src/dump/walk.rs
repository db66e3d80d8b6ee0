//! Unwinds one thread's stack with rust-minidump's unwinder.

use std::{panic::resume_unwind, path::PathBuf};

use async_trait::async_trait;
use futures_util::FutureExt;
use inquest_stacktrace::{Frame, Unwound};
use minidump::{
    CpuContext, MinidumpContext, MinidumpContextValidity, MinidumpModuleList, MinidumpRawContext,
    MinidumpSystemInfo, MinidumpThread, Module, UnifiedMemory, UnifiedMemoryInfoList, UnifiedMemoryList,
    system_info::Os,
};
use minidump_unwind::{
    CallStack, FileError, FileKind, FillSymbolError, FrameSymbolizer, FrameTrust, FrameWalker, StackFrame,
    SymbolProvider, SystemInfo, walk_stack,
};

use super::parsed::{self, Parsed, stream};
use crate::{
    bytes::{Fields, available},
    error::catch_panic,
    signal_frame::SignalFrame,
    symbols::{ModuleSymbols, SymbolResolver},
};

pub(super) struct Walker<'a> {
    memory: UnifiedMemoryList<'a>,
    map: UnifiedMemoryInfoList<'a>,
    modules: &'a MinidumpModuleList,
    system: SystemInfo,
    resolver: &'a SymbolResolver<'a>,
}

impl<'a> Walker<'a> {
    pub(super) fn new(
        parsed: &'a Parsed<'a>,
        system: &MinidumpSystemInfo,
        modules: &'a MinidumpModuleList,
        resolver: &'a SymbolResolver<'a>,
    ) -> Self {
        let info = stream(parsed).map(UnifiedMemoryInfoList::Info);
        Self {
            memory: catch_panic(|| parsed.get_memory()).flatten().unwrap_or_default(),
            map: info.or_else(|| stream(parsed).map(UnifiedMemoryInfoList::Maps)).unwrap_or_default(),
            modules,
            system: SystemInfo {
                os: system.os,
                os_version: None,
                os_build: None,
                cpu: system.cpu,
                cpu_info: None,
                cpu_microcode_version: None,
                cpu_count: 0,
            },
            resolver,
        }
    }

    pub(super) fn is_linux(&self) -> bool {
        matches!(self.system.os, Os::Linux | Os::Android)
    }

    /// Returns the captured bytes that start at an address.
    pub(super) fn memory_from(&self, address: u64) -> &[u8] {
        self.memory.memory_at_address(address).map_or(&[], |memory| bytes_from(memory, address))
    }

    /// Returns the memory block that the stack pointer points into, or else the block that the dump lists as the
    /// thread's stack.
    pub(super) fn stack<'s>(
        &'s self,
        thread: Option<&'s MinidumpThread<'a>>,
        context: &MinidumpContext,
    ) -> Option<UnifiedMemory<'s, 'a>> {
        let pointer = context.get_stack_pointer();
        let own = thread.and_then(|thread| thread.stack_memory(&self.memory));
        own.filter(|own| !bytes_from(*own, pointer).is_empty())
            .or(self.memory.memory_at_address(pointer))
            .or(own)
    }

    /// Returns at most `limit` frames, innermost first, not yet symbolicated.
    pub(super) fn walk(
        &self,
        thread: Option<&MinidumpThread<'a>>,
        context: MinidumpContext,
        limit: usize,
    ) -> Vec<Frame> {
        let mut frames = Vec::new();
        let mut next = Some(context);
        while let Some(context) = next.take().filter(|_| frames.len() < limit) {
            let stack = self.stack(thread, &context);
            for walked in self.walk_one_stack(stack, context, limit - frames.len()) {
                next = self.interrupted(stack, &walked);
                if next.is_some() {
                    frames.push(Frame { function: "<signal handler called>".into(), ..frame(&walked) });
                    break;
                }
                frames.push(frame(&walked));
            }
        }
        frames
    }

    fn walk_one_stack(
        &self,
        stack: Option<UnifiedMemory>,
        context: MinidumpContext,
        limit: usize,
    ) -> Vec<StackFrame> {
        let caller = stack.and_then(|stack| self.caller_of_bad_jump(stack, &context));
        let mut walked = CallStack::with_context(context);
        walked.frames.extend(caller);
        // The unwinder has no frame limit, and a panic is the only way to stop it. `resume_unwind` skips the panic
        // hook.
        let stop_at_limit = |position: usize, _: &StackFrame| {
            if position + 1 >= limit {
                resume_unwind(Box::new(()));
            }
        };
        catch_panic(|| {
            walk_stack(0, stop_at_limit, &mut walked, stack, self.modules, &self.system, self).now_or_never()
        });
        walked.frames.truncate(limit);
        walked.frames
    }

    /// Recovers the caller after a call through a bad function pointer. The return address is then on top of the stack
    /// or in the link register, and the unwinder would skip it by following the frame pointer.
    fn caller_of_bad_jump(&self, stack: UnifiedMemory, context: &MinidumpContext) -> Option<StackFrame> {
        let is_in_module = |address| self.modules.module_at_address(address).is_some();
        let counter = context.get_instruction_pointer();
        if is_in_module(counter) || self.may_execute(counter) == Some(true) {
            return None;
        }
        let mut caller = context.clone();
        match &mut caller.raw {
            MinidumpRawContext::Amd64(it) => {
                (it.rip, it.rsp) = (bytes_from(stack, it.rsp).u64_at(0)?, it.rsp.checked_add(8)?)
            }
            MinidumpRawContext::Arm64(it) => it.pc = it.iregs[30],
            _ => return None,
        }
        let address = caller.get_instruction_pointer();
        let frame = StackFrame::from_context(caller, FrameTrust::CallFrameInfo);
        let instruction =
            address.checked_sub(1).filter(|it| is_in_module(*it) && self.may_execute(*it) != Some(false))?;
        Some(StackFrame { instruction, ..frame })
    }

    /// If this frame is the caller of a signal handler, returns the registers of the interrupted code.
    fn interrupted(&self, stack: Option<UnifiedMemory>, frame: &StackFrame) -> Option<MinidumpContext> {
        let MinidumpRawContext::Amd64(raw) = &frame.context.raw else { return None };
        let is_candidate = self.is_linux() && frame.trust != FrameTrust::Context;
        let saved = SignalFrame::at(bytes_from(stack.filter(|_| is_candidate)?, raw.rsp))?;
        let mut raw = raw.clone();
        for (name, value) in saved.registers() {
            raw.set_register(name, value)?;
        }
        let valid = MinidumpContextValidity::Some(saved.registers().map(|(name, _)| name).collect());
        Some(MinidumpContext { raw: MinidumpRawContext::Amd64(raw), valid })
    }

    /// Whether an address is executable. `None` if the dump's memory map does not cover it.
    fn may_execute(&self, address: u64) -> Option<bool> {
        self.map.memory_info_at_address(address).map(|mapping| mapping.is_executable())
    }

    fn symbols(&self, module: &dyn Module) -> Option<std::sync::Arc<ModuleSymbols>> {
        Some(self.resolver.of(&parsed::module(self.modules.module_at_address(module.base_address())?)))
    }
}

#[async_trait]
impl SymbolProvider for Walker<'_> {
    /// Tells the stack scanner whether an address can be a return address. Real names are added after the walk.
    async fn fill_symbol(
        &self,
        module: &(dyn Module + Sync),
        frame: &mut (dyn FrameSymbolizer + Send),
    ) -> Result<(), FillSymbolError> {
        let address = frame.get_instruction();
        let offset = address.wrapping_sub(module.base_address());
        let symbols = self.symbols(module).ok_or(FillSymbolError {})?;
        if self.may_execute(address) != Some(false) && symbols.may_end_call(offset) {
            let parameter_size = symbols.rules().find_map(|rules| rules.parameter_size(offset));
            frame.set_function("function", address, parameter_size.unwrap_or(0));
        }
        Ok(())
    }

    async fn walk_frame(
        &self,
        module: &(dyn Module + Sync),
        walker: &mut (dyn FrameWalker + Send),
    ) -> Option<()> {
        self.symbols(module)?.rules().find_map(|rules| rules.walk(module, walker))
    }

    async fn get_file_path(&self, _: &(dyn Module + Sync), _: FileKind) -> Result<PathBuf, FileError> {
        Err(FileError::NotFound)
    }
}

/// Returns the bytes of a memory block that start at an address.
pub(super) fn bytes_from<'a>(memory: UnifiedMemory<'a, '_>, address: u64) -> &'a [u8] {
    let bytes = match memory {
        UnifiedMemory::Memory(memory) => memory.bytes,
        UnifiedMemory::Memory64(memory) => memory.bytes,
    };
    address.checked_sub(memory.base_address()).map_or(&[], |offset| available(bytes, offset, u64::MAX))
}

fn frame(walked: &StackFrame) -> Frame {
    let module = walked.module.as_ref();
    Frame {
        module: module.map(|module| module.name.clone()).unwrap_or_default(),
        address: Some(walked.resume_address),
        offset: module.and_then(|module| walked.resume_address.checked_sub(module.base_address())),
        unwound: match walked.trust {
            FrameTrust::Context => Unwound::Context,
            FrameTrust::CallFrameInfo => Unwound::CallFrameInfo,
            FrameTrust::FramePointer => Unwound::FramePointer,
            FrameTrust::Scan | FrameTrust::CfiScan => Unwound::Scan,
            FrameTrust::PreWalked | FrameTrust::None => Unwound::Unknown,
        },
        ..Frame::default()
    }
}

//! Calls black-box functions directly, in a child of the fork server.

use std::mem::offset_of;
use std::ops::Range;

use inquest_symex_abi::shared::{
    MAX_NAME_BYTES, MAX_NATIVE_CALLS, Mode, NATIVE_BUFFER_BYTES, NativeCall, OUTPUT_WINDOW, Request, Shared,
};

use crate::evaluate::mask;
use crate::server::RunStatus;
use crate::{BoxArgument, BoxCall, Returned, RunError, Runner, Value, ValueKind};

const MAX_BUFFER_BYTES: usize = 4096;
/// The number of zero bytes after each buffer. They terminate a string and give the function room to write.
const SLACK_BYTES: usize = 2 * OUTPUT_WINDOW;
/// The rest of a batch is skipped after this many calls have failed to return.
const MAX_FAILURES: usize = 8;
const POINTER_BYTES: usize = size_of::<u64>();

/// One call as laid out in shared memory.
struct Staged {
    native: NativeCall,
    /// For each argument that is a buffer, its range in the shared buffer area.
    buffers: Vec<Option<Range<usize>>>,
}

impl Runner {
    /// Calls a black-box function once for each list of arguments.
    ///
    /// A call's result is `None` if it crashes or hangs, or if the function has no name or takes more arguments than
    /// fit in registers. A returned pointer into an argument's buffer is translated to the address that the buffer had
    /// in the traced run.
    pub fn call(&mut self, call: &BoxCall, batch: &[Vec<Value>]) -> Result<Vec<Option<Returned>>, RunError> {
        let mut results = Vec::with_capacity(batch.len());
        let name = call.function.as_ref().filter(|name| call.is_callable && name.len() < MAX_NAME_BYTES);
        let mut failures = 0;
        while let Some(name) = name.filter(|_| results.len() < batch.len() && failures < MAX_FAILURES) {
            let (staged, bytes) = stage(call, &batch[results.len()..]);
            if staged.is_empty() {
                results.push(None);
                continue;
            }
            self.memory.write(offset_of!(Shared, name), &[name.as_bytes(), b"\0"].concat());
            self.memory.write(offset_of!(Shared, native_buffers), &bytes);
            self.memory.write(
                offset_of!(Shared, native_calls),
                &staged.iter().map(|it| it.native).collect::<Vec<_>>(),
            );
            let request = Request {
                mode: Mode::Call as u32,
                call_count: staged.len() as u32,
                returns_float: (call.result_kind == Some(ValueKind::Float)).into(),
                call_address: self.program.addresses.get(name).copied().unwrap_or(0),
                ..Request::default()
            };
            let (end, report) = self.execute(request)?;

            let expected = results.len() + staged.len();
            let made = self.memory.read_each::<NativeCall>(offset_of!(Shared, native_calls), staged.len());
            let returned = made.take_while(|made| made.has_returned != 0).zip(&staged);
            results.extend(returned.map(|(made, staged)| {
                Some(self.returned(call, staged, made.result, report.native_buffer_address))
            }));
            if results.len() < expected {
                results.push(None);
                failures += if matches!(end, RunStatus::TimedOut) { MAX_FAILURES } else { 1 };
            }
        }
        results.resize(batch.len(), None);
        Ok(results)
    }

    fn returned(&self, call: &BoxCall, staged: &Staged, result: u64, base: u64) -> Returned {
        let rebase = |pointer: u64| {
            let offset = pointer.wrapping_sub(base) as usize;
            let moved = call.arguments.iter().zip(&staged.buffers).find_map(|pair| match pair {
                (BoxArgument::Buffer { address, .. }, Some(buffer)) if buffer.contains(&offset) => {
                    Some(address.wrapping_add((offset - buffer.start) as u64))
                }
                _ => None,
            });
            moved.unwrap_or(pointer)
        };
        let output = |buffer: &Option<Range<usize>>| {
            let Some(buffer) = buffer else { return Vec::new() };
            let words = self
                .memory
                .read_each(offset_of!(Shared, native_buffers) + buffer.start, OUTPUT_WINDOW / POINTER_BYTES);
            words.flat_map(|word| rebase(word).to_ne_bytes()).collect()
        };
        let result = if call.result_kind == Some(ValueKind::Pointer) { rebase(result) } else { result };
        Returned {
            result: result & mask(call.result_width),
            outputs: staged.buffers.iter().map(output).collect(),
        }
    }
}

/// Lays out as many calls from the start of the batch as fit in one run. Returns the calls and their buffers.
fn stage(call: &BoxCall, batch: &[Vec<Value>]) -> (Vec<Staged>, Vec<u8>) {
    let mut bytes = Vec::new();
    let staged =
        batch.iter().take(MAX_NATIVE_CALLS).map_while(|values| stage_one(call, values, &mut bytes)).collect();
    (staged, bytes)
}

fn stage_one(call: &BoxCall, values: &[Value], bytes: &mut Vec<u8>) -> Option<Staged> {
    let mut native = NativeCall::default();
    let mut integers = native.integers.iter_mut().enumerate();
    let mut floats = native.floats.iter_mut();
    let mut buffers = Vec::with_capacity(values.len());
    for (argument, value) in call.arguments.iter().zip(values) {
        let mut buffer = None;
        match (argument, value) {
            (BoxArgument::Float(_), Value::Scalar(bits)) => *floats.next()? = *bits,
            (_, Value::Scalar(bits)) => *integers.next()?.1 = *bits,
            (_, Value::Buffer(content)) => {
                let (start, (position, register)) = (bytes.len(), integers.next()?);
                let end = (start + content.len() + SLACK_BYTES).next_multiple_of(2 * POINTER_BYTES);
                if content.len() > MAX_BUFFER_BYTES || end > NATIVE_BUFFER_BYTES {
                    return None;
                }
                bytes.extend(content);
                bytes.resize(end, 0);
                *register = start as u64;
                native.buffer_mask |= 1 << position;
                buffer = Some(start..end);
            }
        }
        buffers.push(buffer);
    }
    (values.len() == call.arguments.len()).then_some(Staged { native, buffers })
}

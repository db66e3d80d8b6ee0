//! An event's exceptions, threads and images as a trace, named as the runtime's own text would name
//! them, so that one bug gets one bucket by either road.

use inquest_stacktrace::{
    Format, Frame, MAX_FIELD_BYTES, MAX_FRAMES, MAX_RELATED, Module, RelatedStack, ReportKind, Role, Thread,
    ThreadState, Trace, Unwound,
};
use serde_json::Value;

use super::context::context;
use crate::{
    json::{entries, first_text, items, number, text},
    scrub::cut,
};

/// How SDKs say that an application stopped responding.
const HANG_MECHANISMS: [&str; 4] = ["ANR", "AppHang", "AppExitInfo", "MainThreadHang"];
/// The types in `held_locks` of a lock that is held, and of one that the thread waits to take.
const LOCKED: u64 = 1;
const BLOCKED: u64 = 8;

struct Reader {
    format: Format,
    modules: Vec<Module>,
    /// The modules' positions in the order of their addresses.
    by_address: Vec<usize>,
}

pub(super) fn trace(event: &Value) -> Trace {
    let reader = Reader::of(event);
    let chain = chain(items(&event["exception"]));
    let has_stack = |exception: &&Value| !items(&exception["stacktrace"]["frames"]).is_empty();
    let start = chain.iter().position(has_stack).unwrap_or(0);
    let exception = chain.get(start).copied().unwrap_or(&Value::Null);

    let threads = items(&event["threads"]);
    let thread_id = text(&exception["thread_id"]);
    let named = threads.iter().position(|thread| !thread_id.is_empty() && text(&thread["id"]) == thread_id);
    let marked = |mark| threads.iter().position(|thread| thread[mark] == true);
    let failed = named.or_else(|| ["crashed", "current", "main"].into_iter().find_map(marked));
    let failed = failed.or((threads.len() == 1).then_some(0));
    let thread = failed.map_or(&Value::Null, |position| &threads[position]);
    let others = threads.iter().enumerate().filter(|(position, _)| Some(*position) != failed);

    let own = [exception, thread, event].into_iter().find(|holder| has_stack(holder)).unwrap_or(exception);
    let wrapping: Vec<&Value> = chain.iter().skip(start + 1).take(MAX_RELATED).copied().collect();
    let stacks: Vec<_> =
        [own].iter().chain(&wrapping).map(|holder| listed_frames(holder).collect()).collect();
    let wrappers = wrapping.iter().map(|wrapper| RelatedStack {
        role: Role::Wrapper,
        title: reader.kind(wrapper),
        message: text(&wrapper["value"]),
        frames: reader.frames(wrapper),
    });
    let mut trace = Trace {
        format: reader.format,
        kind: reader.kind(exception),
        message: text(&exception["value"]),
        frames: reader.frames(own),
        context: context(event, &stacks).into(),
        related: wrappers.collect(),
        thread: state(thread),
        threads: others.map(|(_, it)| Thread { state: state(it), frames: reader.frames(it) }).collect(),
        fault_address: number(&exception["mechanism"]["data"]["relevant_address"]),
        modules: reader.modules,
        ..Trace::default()
    };
    if chain.is_empty() {
        trace.report_kind = ReportKind::Custom;
        trace.kind = "message".into();
        trace.message = std::mem::take(&mut trace.context.logged_message);
    } else if chain.iter().any(|it| HANG_MECHANISMS.iter().any(|name| it["mechanism"]["type"] == *name)) {
        trace.report_kind = ReportKind::Hang;
    }
    trace
}

/// The exceptions from the one that started it all to the one that was raised last. Of a group of
/// exceptions, the first member is followed.
fn chain(exceptions: &[Value]) -> Vec<&Value> {
    let id = |exception: &Value, key| number(&exception["mechanism"][key]);
    let Some(root) = exceptions.last().filter(|last| id(last, "exception_id").is_some()) else {
        return exceptions.iter().filter(|exception| exception.is_object()).collect();
    };
    let mut chain = vec![root];
    while chain.len() <= MAX_RELATED {
        let parent = id(chain[0], "exception_id");
        let children =
            exceptions.iter().filter(|it| id(it, "parent_id") == parent && id(it, "exception_id") > parent);
        let Some(first) = children.min_by_key(|child| id(child, "exception_id")) else { break };
        chain.insert(0, first);
    }
    chain
}

/// Innermost first. SDKs list them the other way round.
fn listed_frames(holder: &Value) -> impl Iterator<Item = &Value> {
    items(&holder["stacktrace"]["frames"]).iter().rev().filter(|frame| frame.is_object()).take(MAX_FRAMES)
}

fn state(thread: &Value) -> ThreadState {
    let mut state =
        ThreadState { id: text(&thread["id"]), name: text(&thread["name"]), ..Default::default() };
    for (address, lock) in entries(&thread["held_locks"]) {
        match number(&lock["type"]) {
            Some(LOCKED) => state.holds.push(address),
            Some(BLOCKED) => (state.waits_for, state.blocked_by) = (address, text(&lock["thread_id"])),
            _ => {}
        }
    }
    state
}

impl Reader {
    fn of(event: &Value) -> Self {
        let is_rust = text(&event["sdk"]["name"]).starts_with("sentry.rust");
        let images = items(&event["debug_meta"]["images"]).iter();
        let modules: Vec<_> = images.filter(|image| !image["image_addr"].is_null()).map(module).collect();
        let mut by_address: Vec<_> = (0..modules.len()).collect();
        by_address.sort_by_key(|position| modules[*position].base);
        let format = if is_rust { Format::Rust } else { Format::of_platform(&text(&event["platform"])) };
        Self { format, modules, by_address }
    }

    fn kind(&self, exception: &Value) -> String {
        let (name, module) = (text(&exception["type"]), text(&exception["module"]));
        let is_qualified = matches!(self.format, Format::Python | Format::Java)
            && !["", "builtins", "__main__"].contains(&module.as_str());
        if is_qualified { format!("{module}.{name}") } else { name }
    }

    fn frames(&self, holder: &Value) -> Vec<Frame> {
        listed_frames(holder).map(|frame| self.frame(frame)).collect()
    }

    fn frame(&self, frame: &Value) -> Frame {
        let (name, scope) = (first_text(frame, &["function", "symbol"]), text(&frame["module"]));
        let function = match self.format {
            _ if ["?", "<unknown>", "<redacted>"].contains(&name.as_str()) => String::new(),
            Format::Dotnet if let Some((signature, _)) = name.split_once('(') => {
                signature.trim_end().rsplit(' ').next().unwrap_or_default().to_owned()
            }
            Format::Java | Format::Dotnet | Format::Go if !scope.is_empty() && !name.is_empty() => {
                format!("{scope}.{name}")
            }
            _ => name,
        };
        let position = |key| number(&frame[key]).and_then(|it| u32::try_from(it).ok()).filter(|it| *it > 0);
        let mut read = Frame {
            function,
            file: first_text(frame, &["abs_path", "filename"]),
            line: position("lineno"),
            column: position("colno"),
            in_app: frame["in_app"].as_bool(),
            unwound: match frame["trust"].as_str() {
                Some("context") => Unwound::Context,
                Some("cfi") => Unwound::CallFrameInfo,
                Some("fp") => Unwound::FramePointer,
                Some("scan" | "cfiscan") => Unwound::Scan,
                _ => Unwound::Unknown,
            },
            ..Frame::default()
        };
        if self.format.is_native() {
            read.module = text(&frame["package"]);
        }
        if let Some(address) = number(&frame["instruction_addr"]) {
            self.place(&mut read, address, &text(&frame["addr_mode"]));
        }
        read
    }

    /// `mode` is `abs`, or `rel:N` for an offset in the Nth image.
    fn place(&self, frame: &mut Frame, address: u64, mode: &str) {
        let module = match mode.strip_prefix("rel:") {
            Some(position) => {
                position.parse().ok().and_then(|it: usize| self.modules.get(it)).zip(Some(address))
            }
            None => {
                frame.address = Some(address);
                let after = self.by_address.partition_point(|it| self.modules[*it].base <= Some(address));
                let module = after.checked_sub(1).map(|before| &self.modules[self.by_address[before]]);
                module.and_then(|module| {
                    let offset = address - module.base?;
                    module.size.is_none_or(|size| offset < size).then_some((module, offset))
                })
            }
        };
        if let Some((module, offset)) = module {
            (frame.module, frame.offset) = (module.path.clone(), Some(offset));
        }
    }
}

fn module(image: &Value) -> Module {
    Module {
        path: cut(&first_text(image, &["code_file", "name", "debug_file"]), MAX_FIELD_BYTES),
        build_id: text(&image["code_id"]).to_ascii_lowercase(),
        debug_id: first_text(image, &["debug_id", "id", "uuid"]),
        base: number(&image["image_addr"]),
        size: number(&image["image_size"]).filter(|size| *size > 0),
        ..Module::default()
    }
}

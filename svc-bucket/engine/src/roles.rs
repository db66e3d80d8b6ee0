//! Turns frames into [`Call`]s by giving each its stable name and its role.

use std::borrow::Cow;

use inquest_stacktrace::{Format, Frame, file_name};

use crate::bundles::Bundling;
use crate::call::{Call, EXECUTABLE_BYTES, LOWEST_ADDRESS, MAX_FRAMES, RoleSource};
use crate::packages::OwnPackages;
use crate::rules::{FrameRule, NamePatterns, Role, Rules, Runtime};
use crate::{bundles, naming, ownership};

/// How many frames a signal handler is assumed to add to a stack at most.
const MAX_HANDLER_FRAMES: usize = 10;

/// Normalises the names of a stack's frames, and assigns their roles.
pub(crate) fn calls<'t>(
    rules: &Rules,
    own: &OwnPackages,
    format: Format,
    frames: &'t [Frame],
) -> Vec<Call<'t>> {
    let runtime = Runtime::of(format);
    let project_rules = rules.project_frame_rules(runtime).count();
    let scripts = if runtime == Runtime::Node { &frames[..frames.len().min(MAX_FRAMES)] } else { &[] };
    let bundlings = bundles::bundling(scripts);
    let frame_rules: Vec<&FrameRule> = rules.frame_rules(runtime).collect();
    let mut calls: Vec<Call> = Vec::with_capacity(frames.len().min(MAX_FRAMES));
    // Consecutive frames are usually in the same module, so the module's rule is looked up once for all of them.
    let mut last_module = ("", "", None);
    for (position, frame) in frames.iter().take(MAX_FRAMES).enumerate() {
        if frame.module != last_module.0 {
            let rule = frame_rules.iter().position(|rule| is_module_among(&frame.module, &rule.modules));
            last_module = (&frame.module, naming::module(&frame.module), rule);
        }
        let (_, module, module_rule) = last_module;
        let file = forward_slashes(&frame.file);
        let bundling = bundlings.get(position).copied().unwrap_or(Bundling::None);
        let is_bundled = bundling == Bundling::Bundled;
        let function = rules.rewrite(runtime, naming::function(runtime, frame, &file, bundling));
        let rule = (frame_rules[..module_rule.unwrap_or(frame_rules.len())].iter())
            .position(|rule| rule.functions.contains(&function) || rule.files.contains(&file))
            .or(module_rule);
        let role = match (rule.map(|rule| frame_rules[rule].role), frame.in_app) {
            (None | Some(Role::Library), _) if is_built_in(runtime, frame, frames.get(position + 1)) => {
                Role::Trusted
            }
            (Some(Role::Library), Some(true)) | (None, None | Some(true)) => Role::Own,
            (None, Some(false)) => Role::Library,
            (Some(role), _) => role,
        };
        let name = match frame.line {
            Some(line) if function.is_empty() => format!("{}:{line}", file_name(&file)),
            _ => function,
        };
        let role_source = if rule.is_some_and(|rule| rule < project_rules) {
            RoleSource::ProjectRule
        } else {
            RoleSource::Known
        };
        calls.push(Call { frame, position, name, module, role, role_source, is_bundled });
    }
    if format == Format::Native {
        mark_signal_frame(&mut calls);
    }
    if let Some(handler) = calls.iter().rposition(|call| matches!(call.role, Role::Handler | Role::Signal)) {
        calls[..handler].iter_mut().for_each(|call| call.role = Role::Trusted);
    }
    // Only the executable's start-up code calls this function.
    if let Some(start) = calls.iter().position(|call| call.name == "__libc_start_main") {
        calls[start..].iter_mut().filter(|call| call.is_unknown()).for_each(|call| call.role = Role::Entry);
    }
    ownership::assign_roles(runtime, own, &mut calls);
    drop_impossible(&mut calls);
    calls
}

/// Whether a pattern matches the module's bare name, its file name or its path.
pub(crate) fn is_module_among(path: &str, names: &NamePatterns) -> bool {
    !names.is_empty()
        && (names.contains(naming::module(path))
            || names.contains(file_name(path))
            || names.contains(&forward_slashes(path)))
}

fn forward_slashes(path: &str) -> Cow<'_, str> {
    if path.contains('\\') { path.replace('\\', "/").into() } else { path.into() }
}

/// Whether a frame belongs to the runtime. V8 and PHP print their built-in functions without a location, and Ruby
/// prints them with their caller's location. The launcher scripts that Python's installers write only call into a
/// package.
fn is_built_in(runtime: Runtime, frame: &Frame, caller: Option<&Frame>) -> bool {
    match runtime {
        Runtime::Node | Runtime::Php => frame.file.is_empty() && frame.line.is_none(),
        Runtime::Python => {
            let script = frame.file.rsplit_once("/bin/").map(|(_, script)| script);
            frame.function == "<module>" && script.is_some_and(|name| !name.contains(['/', '.']))
        }
        Runtime::Ruby => {
            !frame.function.contains(" in ")
                && frame.line.is_some()
                && caller.is_some_and(|caller| {
                    caller.line == frame.line
                        && caller.file == frame.file
                        && caller.function != frame.function
                })
        }
        _ => false,
    }
}

/// Finds the signal trampoline in a stack that a program printed from its own signal handler. That frame is in the C
/// library and has no exported name, whereas any ordinary call enters the C library through an exported name.
fn mark_signal_frame(calls: &mut [Call]) {
    let is_signal = |at: &usize| {
        let [inner, call, outer, _, ..] = &calls[at - 1..] else { return false };
        call.module == "libc" && call.name.is_empty() && inner.module != "libc" && outer.module != "libc"
    };
    let has_names = calls.iter().any(|call| !call.name.is_empty());
    let is_marked = calls.iter().any(|call| call.role == Role::Signal);
    if let Some(at) =
        (1..calls.len().min(MAX_HANDLER_FRAMES)).find(is_signal).filter(|_| has_names && !is_marked)
    {
        calls[at].role = Role::Signal;
    }
}

/// Removes the frames that are not code: bogus frames from a failed unwind, and the target of a wild jump.
fn drop_impossible(calls: &mut Vec<Call>) {
    let is_possible = |call: &Call| {
        !call.is_unknown() || call.frame.address.is_none_or(|address| address >= LOWEST_ADDRESS)
    };
    if calls.iter().any(is_possible) {
        calls.retain(is_possible);
    }
    let [top, caller, ..] = &calls[..] else { return };
    let Some(target) = top.frame.address.filter(|_| top.is_unknown() && !caller.name.is_empty()) else {
        return;
    };
    // gdb names no module for the executable, so a frame of a stripped executable looks like a wild jump. But its
    // address is near the other frames.
    let start = calls.iter().rfind(|call| matches!(call.name.as_str(), "main" | "_start"));
    let after_start = || calls.iter().skip_while(|call| call.name != "__libc_start_main").nth(1);
    let neighbour = Some(caller).filter(|call| !matches!(call.role, Role::Dispatcher | Role::Entry));
    let address = start.or_else(after_start).or(neighbour).and_then(|call| call.frame.address);
    let is_wild = address.is_some_and(|address| address.abs_diff(target) > EXECUTABLE_BYTES);
    if is_wild {
        calls.remove(0);
    }
}

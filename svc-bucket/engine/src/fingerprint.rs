//! Expands the variables in a sender's fingerprint, such as `{{ function }}`.

use inquest_stacktrace::{Role, Trace, file_name, fill_variables};

use crate::call::Call;

/// Expands one part of a fingerprint. `None` means the default classification. It is also returned for a variable that
/// is unknown or has no value, because the variable's name alone would group unrelated reports.
pub(crate) fn expand(part: &str, trace: &Trace, blamed: Option<&Call>) -> Option<String> {
    let mut is_whole = true;
    let filled = fill_variables(part, |variable| {
        value(variable, trace, blamed).or_else(|| {
            is_whole = false;
            None
        })
    });
    is_whole.then_some(filled)
}

fn value(variable: &str, trace: &Trace, blamed: Option<&Call>) -> Option<String> {
    // Sentry takes the type and the message from the exception that was raised last.
    let last = trace.related.iter().rfind(|stack| stack.role == Role::Wrapper);
    let value = match variable {
        "type" | "error.type" => last.map_or(&trace.kind, |it| &it.title).clone(),
        "message" | "value" | "error.value" => {
            last.map(|it| &it.message).filter(|it| !it.is_empty()).unwrap_or(&trace.message).clone()
        }
        "function" | "stack.function" => blamed?.to_string(),
        "module" | "package" | "stack.module" | "stack.package" => module(blamed?).to_owned(),
        "path" | "stack.abs_path" => blamed?.frame.file.clone(),
        "filename" | "stack.filename" => file_name(&blamed?.frame.file).to_owned(),
        _ => return None,
    };
    (!value.is_empty()).then_some(value)
}

/// The binary for native code, and otherwise the class or script that contains the function.
fn module<'c>(call: &'c Call) -> &'c str {
    match call.name.rsplit_once('.') {
        Some((scope, _)) if call.module.is_empty() => scope,
        _ => call.module,
    }
}

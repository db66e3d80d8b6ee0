//! Fills in the variables of a sender's fingerprint that the trace can answer.

use inquest_stacktrace::{Role, Trace, file_name, fill_variables};

use crate::call::Call;

/// `None` stands for the default classification. So does a variable that is unknown or has no value, since its
/// name alone would put unrelated reports together.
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
    // Sentry takes these from the exception that was raised last.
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

/// The binary of native code, and otherwise the class or the script that has the function.
fn module<'c>(call: &'c Call) -> &'c str {
    match call.name.rsplit_once('.') {
        Some((scope, _)) if call.module.is_empty() => scope,
        _ => call.module,
    }
}

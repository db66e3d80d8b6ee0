//! Writes scripts that send a request to an `http.Handler` in the test's own process.

use inquest_symex_calls::{Dialect, ProjectAnalysis, TargetFailure};
use serde_json::Value;

use super::Go;
use crate::instrumented::calls::{Declarations, ObjectWriter, arguments};
use crate::instrumented::requests::requests;

const MAX_HANDLERS: usize = 4;

pub(super) fn add_requests(
    writer: &mut dyn ObjectWriter,
    production: &Declarations,
    target_failure: &TargetFailure,
    analysis: &mut ProjectAnalysis,
) {
    // Each handler is its set-up lines and the function that takes a response writer and a request.
    let mut handlers: Vec<(String, String)> = Vec::new();
    let entry = |path: &str, name: &str| {
        path == target_failure.entry().file && name == target_failure.entry().function
    };
    let mut functions: Vec<_> = production.functions().collect();
    // A router fills in path parameters, so routers come before the reported handler itself.
    functions.sort_by_key(|(path, function)| entry(path, &function.name));
    for (path, function) in functions {
        let types: Vec<&str> = function.parameters.iter().map(|it| &*it.annotation).collect();
        let serves = types == ["http.ResponseWriter", "*http.Request"]
            && (function.name == "ServeHTTP" || entry(path, &function.name));
        let makes = regex!(r"^(http\.Handler(Func)?|\*http\.ServeMux|\*?\w+\.(Router|Mux|Engine|Echo))$")
            .is_match(&function.result)
            && function.result_count == 1
            && !types.contains(&"http.Handler");
        let named = match &function.owner {
            _ if !serves && !makes => None,
            Some(owner) => production
                .receiver(path, owner, writer)
                .map(|lines| (lines, format!("subject.{}", function.name))),
            None => writer.reference(path, &function.name).map(|name| (String::new(), name)),
        };
        handlers.extend(named.map(|(lines, name)| match makes {
            true => (lines, format!("{name}({}).ServeHTTP", arguments(path, function, 0, writer))),
            false => (lines, name),
        }));
    }
    handlers.drain(MAX_HANDLERS.min(handlers.len()).saturating_sub(1)..handlers.len().saturating_sub(1));
    for request in requests(target_failure, &analysis.tokens) {
        let body = match &request.body {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            json => json.to_string(),
        };
        let [target, body] = [&request.target, &body].map(|text| Go.literal(text, ""));
        let mut lines = format!(
            "request := httptest.NewRequest(\"{}\", {target}, strings.NewReader({body}))\n",
            request.method
        );
        for (name, value) in &request.headers {
            lines += &format!("request.Header.Set({}, {})\n", Go.literal(name, ""), Go.literal(value, ""));
        }
        let scripts = handlers
            .iter()
            .map(|(set_up, handler)| format!("{set_up}{lines}{handler}(httptest.NewRecorder(), request)\n"));
        if request.is_replay { &mut analysis.replays } else { &mut analysis.guessed_calls }.extend(scripts);
    }
}

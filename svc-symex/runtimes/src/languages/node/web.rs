//! Writes scripts that send a request to an Express application or an `http.createServer` listener, in the test's own
//! process.

use inquest_manifest::Tree;
use inquest_symex_calls::{Dialect, ProjectAnalysis, TargetFailure};
use inquest_symex_syntax::extract::Import;
use serde_json::Value;

use super::Node;
use super::collector::{SeedCollector, literal_of};
use crate::instrumented::calls::ObjectWriter;
use crate::instrumented::requests::{HttpRequest, requests};

const MAX_FILES: usize = 200;

pub(super) fn add_requests(
    collector: &mut SeedCollector,
    target_failure: &TargetFailure,
    files: &[String],
    analysis: &mut ProjectAnalysis,
) {
    let Some(application) = files.iter().take(MAX_FILES).find_map(|path| application_in(collector, path))
    else {
        return;
    };
    let mut built_in = |module: &str| {
        let import = Import { module: format!("node:{module}"), export: None };
        collector.imports.add("", module, import).unwrap_or_default()
    };
    let modules = (built_in("http"), built_in("stream"));
    for request in requests(target_failure, &analysis.tokens) {
        let script = script_of(&request, &application, &modules);
        if request.is_replay { &mut analysis.replays } else { &mut analysis.guessed_calls }.push(script);
    }
}

/// Returns an expression for the application that a file exports, directly or through a factory function.
fn application_in(collector: &mut SeedCollector, path: &str) -> Option<String> {
    let text = collector.source.read(path)?;
    let made = regex!(r"(?m)^(\s*).*?([\w$]+)(?:: [\w.]+)? = (?:module\.exports = )?(?:express|connect)\(\)|createServer\(([\w$]+)\)").captures(&text)?;
    if made.get(1).is_none_or(|indentation| indentation.as_str().trim_start_matches('\n').is_empty()) {
        return collector.reference(path, made.get(2).or(made.get(3))?.as_str());
    }
    let before = &text[..made.get_match().start()];
    let factory = regex!(r"function\s+([\w$]+)|([\w$]+)\s*=\s*(?:async\s*)?(?:function|\()")
        .captures_iter(before)
        .last()?;
    Some(format!("(await {}())", collector.reference(path, factory.get(1).or(factory.get(2))?.as_str())?))
}

fn script_of(request: &HttpRequest, application: &str, (http, stream): &(String, String)) -> String {
    let body = match &request.body {
        Value::Null => "''".to_owned(),
        Value::String(text) => Node.literal(text, ""),
        json => format!("JSON.stringify({})", literal_of(json).unwrap_or_else(|| "{}".to_owned())),
    };
    let headers =
        request.headers.iter().filter_map(|(name, value)| Node.member(name, &Node.literal(value, "")));
    let headers: Vec<String> =
        headers.chain(["'content-length': Buffer.byteLength(body)".to_owned()]).collect();
    let (method, target, headers) = (request.method, Node.literal(&request.target, ""), headers.join(", "));
    // Express passes an unhandled error to its third argument.
    format!(
        "const body = {body};\n\
         const request = new {http}.IncomingMessage(new {stream}.PassThrough());\n\
         Object.assign(request, {{ method: '{method}', url: {target}, headers: {{ {headers} }} }});\n\
         request.push(body);\n\
         request.push(null);\n\
         const response = new {http}.ServerResponse(request);\n\
         const application = {application};\n\
         await new Promise((end, fail) => application(request, Object.assign(response, {{ end }}), (error) => (error ? fail(error) : end())));\n"
    )
}

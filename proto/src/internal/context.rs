//! Conversions between a parsed trace's context and its message.

use inquest_stacktrace as parsed;

use crate::v1::{FrameContext, HttpRequest, Trace, TraceContext};

impl From<&parsed::Context> for TraceContext {
    fn from(context: &parsed::Context) -> Self {
        let parsed::Context { frames, request, packages, details, logged_message } = context.clone();
        let frame = |parsed::FrameContext { stack, depth, source, before, after, variables }| FrameContext {
            stack,
            depth,
            source,
            before,
            after,
            variables,
        };
        let request = request.map(|parsed::Request { method, url, query, headers, body }| HttpRequest {
            method,
            url,
            query,
            headers,
            body,
        });
        Self { frames: frames.into_iter().map(frame).collect(), request, packages, details, logged_message }
    }
}

impl From<&TraceContext> for parsed::Context {
    fn from(context: &TraceContext) -> Self {
        let TraceContext { frames, request, packages, details, logged_message } = context.clone();
        let frame = |FrameContext { stack, depth, source, before, after, variables }| parsed::FrameContext {
            stack,
            depth,
            source,
            before,
            after,
            variables,
        };
        let request = request.map(|HttpRequest { method, url, query, headers, body }| parsed::Request {
            method,
            url,
            query,
            headers,
            body,
        });
        Self { frames: frames.into_iter().map(frame).collect(), request, packages, details, logged_message }
    }
}

impl Trace {
    /// A copy without the data of a single report, for storing with a bucket. Only the source lines of the context are
    /// kept, because the rest must be deleted together with its report.
    #[must_use]
    pub fn without_data(&self) -> Self {
        let frames =
            self.context.iter().flat_map(|context| &context.frames).filter(|it| !it.source.is_empty());
        let frames: Vec<_> =
            frames.map(|it| FrameContext { variables: Default::default(), ..it.clone() }).collect();
        let context = (!frames.is_empty()).then(|| TraceContext { frames, ..TraceContext::default() });
        Self { context, values: Vec::new(), command_line: String::new(), ..self.clone() }
    }
}

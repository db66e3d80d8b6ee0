//! Logs on standard error, and OpenTelemetry traces that follow work across calls and messages.

use std::{collections::HashMap, env, path::PathBuf};

use opentelemetry::{propagation::TextMapPropagator, trace::TracerProvider};
use opentelemetry_otlp::{SpanExporter, WithTonicConfig};
use opentelemetry_sdk::{Resource, propagation::TraceContextPropagator, trace::SdkTracerProvider};
use tracing::{Level, Span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::{Layer, filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use crate::{Error, Result, Tls};

pub(crate) const TRACEPARENT: &str = "traceparent";

/// What is logged, and how.
#[derive(Clone, Copy)]
pub struct Logging<'a> {
    /// The log filter, such as `warn,inquest=info`.
    pub filter: &'a str,
    /// Whether to log one JSON object per line instead of text.
    pub json: bool,
}

/// Keeps telemetry running.
pub struct Telemetry(SdkTracerProvider);

impl Telemetry {
    /// Starts telemetry for this process. Spans are exported when OpenTelemetry's variables name an endpoint.
    pub fn start(service: &str, logging: Logging) -> Result<Self> {
        let filter: Targets = logging.filter.parse().map_err(|error| {
            Error::Invalid(format!("the filter for logs should look like warn,inquest=debug: {error}"))
        })?;
        let log = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
        let log = match logging.json {
            true => log.json().flatten_event(true).with_span_list(false).boxed(),
            false => log.boxed(),
        };
        let resource = Resource::builder().with_service_name(service.to_owned()).build();
        let mut provider = SdkTracerProvider::builder().with_resource(resource);
        if let Some(endpoint) = otlp_setting("ENDPOINT") {
            provider = provider.with_batch_exporter(exporter(&endpoint)?);
        }
        let provider = provider.build();
        let own_spans = Targets::new().with_target("inquest", Level::INFO);
        tracing_subscriber::registry()
            .with(log.with_filter(filter))
            .with(
                tracing_opentelemetry::layer().with_tracer(provider.tracer("inquest")).with_filter(own_spans),
            )
            .try_init()
            .map_err(|error| Error::Invalid(format!("telemetry: {error}")))?;
        Ok(Self(provider))
    }

    /// Exports the spans that are still waiting.
    pub async fn stop(self) {
        if let Err(error) = crate::blocking(move || self.0.shutdown()).await {
            tracing::warn!(%error, "some spans were not exported");
        }
    }
}

/// Reads an OpenTelemetry environment variable. The variable for traces takes precedence over the general variable.
fn otlp_setting(name: &str) -> Option<String> {
    let variables = ["TRACES_", ""].map(|signal| format!("OTEL_EXPORTER_OTLP_{signal}{name}"));
    variables.iter().find_map(|variable| env::var(variable).ok().filter(|value| !value.is_empty()))
}

fn exporter(endpoint: &str) -> Result<SpanExporter> {
    let is_plain = match endpoint.split_once("://") {
        Some((scheme, _)) => !scheme.trim().eq_ignore_ascii_case("https"),
        None => otlp_setting("INSECURE").is_some_and(|value| value.eq_ignore_ascii_case("true")),
    };
    let mut builder = SpanExporter::builder().with_tonic();
    if !is_plain {
        let file = |name| otlp_setting(name).map(PathBuf::from);
        let identity = file("CLIENT_CERTIFICATE").zip(file("CLIENT_KEY"));
        let tls = Tls { authority: file("CERTIFICATE"), identity, ..Tls::default() };
        builder = builder.with_tls_config(tls.for_client()?);
    }
    builder.build().map_err(|error| Error::Invalid(format!("the OTLP endpoint: {error}")))
}

/// The W3C trace context of the current span, or an empty string.
pub(crate) fn traceparent() -> String {
    let span = Span::current();
    if span.is_none() {
        return String::new();
    }
    let mut headers = HashMap::new();
    TraceContextPropagator::new().inject_context(&span.context(), &mut headers);
    headers.remove(TRACEPARENT).unwrap_or_default()
}

/// Makes `span`, which must not have been entered yet, a child of the span that `traceparent` names. Also sets its
/// field `trace_id`, which links the logs to the trace.
pub(crate) fn continue_trace(span: &Span, traceparent: &str) {
    if !traceparent.is_empty() {
        let headers = HashMap::from([(TRACEPARENT.to_owned(), traceparent.to_owned())]);
        // This fails only when telemetry is off.
        let _ = span.set_parent(TraceContextPropagator::new().extract(&headers));
        span.record("trace_id", traceparent.split('-').nth(1));
    }
}

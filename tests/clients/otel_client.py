"""Records exceptions with OpenTelemetry's SDK. Usage: otel_client.py GRPC HTTP KEY"""

import logging
import sys

import grpc
from opentelemetry.exporter.otlp.proto.grpc import _log_exporter as grpc_logs
from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as grpc_spans
from opentelemetry.exporter.otlp.proto.http import _log_exporter as http_logs
from opentelemetry.exporter.otlp.proto.http import trace_exporter as http_spans
from opentelemetry.sdk._logs import LoggerProvider, LoggingHandler
from opentelemetry.sdk._logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor


def find_shelf(shelves):
    return shelves["top"]


def fail(service, span_exporter, log_exporter):
    # Unlike Resource.create, the constructor runs no resource detectors.
    resource = Resource({"service.name": service, "service.version": "2.0"})
    spans = TracerProvider(resource=resource)
    spans.add_span_processor(BatchSpanProcessor(span_exporter))
    logs = LoggerProvider(resource=resource)
    logs.add_log_record_processor(BatchLogRecordProcessor(log_exporter))
    logger = logging.getLogger(service)
    logger.addHandler(LoggingHandler(logger_provider=logs))

    logger.warning("no exception here")
    with spans.get_tracer(service).start_as_current_span("restock") as span:
        try:
            find_shelf({})
        except KeyError as error:
            span.record_exception(error)
    try:
        find_shelf({})
    except KeyError:
        logger.exception("cannot restock")
    spans.shutdown()
    logs.shutdown()


grpc_address, http_address, key = sys.argv[1:]
headers = {"authorization": f"Bearer {key}"}
over_grpc = {"endpoint": f"http://{grpc_address}", "headers": headers}
fail(
    "over-grpc",
    grpc_spans.OTLPSpanExporter(**over_grpc),
    grpc_logs.OTLPLogExporter(**over_grpc, compression=grpc.Compression.Gzip),
)
fail(
    "over-http",
    http_spans.OTLPSpanExporter(f"http://{http_address}/v1/traces", headers=headers),
    http_logs.OTLPLogExporter(f"http://{http_address}/v1/logs", headers=headers),
)

"""Sends a crash report over gRPC, waits until the program has a bucket, and prints its buckets.

./generate-stubs stubs
export INQUEST_SERVER=127.0.0.1:7420 INQUEST_TOKEN=...   # with the scopes ingest and read
PYTHONPATH=stubs python report_and_wait.py PROGRAM < crash.txt
"""

import json
import os
import sys
import time
import uuid

import grpc
from inquest.v1 import bucket_pb2, bucket_pb2_grpc, ingest_pb2, ingest_pb2_grpc

RETRIES = {
    "maxAttempts": 5,
    "initialBackoff": "1s",
    "maxBackoff": "10s",
    "backoffMultiplier": 2,
    "retryableStatusCodes": ["UNAVAILABLE", "RESOURCE_EXHAUSTED"],
}


def main(program: str) -> None:
    project = f"projects/{os.environ.get('INQUEST_PROJECT', 'default')}"
    token = [("authorization", f"Bearer {os.environ['INQUEST_TOKEN']}")]
    config = json.dumps({"methodConfig": [{"name": [{}], "retryPolicy": RETRIES}]})
    channel = grpc.insecure_channel(os.environ["INQUEST_SERVER"], [("grpc.service_config", config)])

    report = ingest_pb2.Report(program=program, text=sys.stdin.buffer.read())
    # The request id ensures that a retry is not counted twice.
    sent = ingest_pb2.SubmitReportRequest(parent=project, report=report, request_id=str(uuid.uuid4()))
    receipt = ingest_pb2_grpc.IngestServiceStub(channel).SubmitReport(sent, metadata=token)
    print(f"Sent report {receipt.report_id}.")

    wanted = bucket_pb2.ListBucketsRequest(parent=f"{project}/programs/{program}")
    service = bucket_pb2_grpc.BucketServiceStub(channel)
    while not (buckets := service.ListBuckets(wanted, metadata=token).buckets):
        time.sleep(0.2)
    for bucket in buckets:
        print(bucket.count, bucket.signature)


if __name__ == "__main__":
    main(sys.argv[1])

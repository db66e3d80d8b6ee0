#!/usr/bin/env bash
# Calls Inquest with grpcurl, which discovers the API through gRPC reflection.
# Set INQUEST_SERVER, and set INQUEST_TOKEN to a token with the scopes `ingest` and `read`.
set -euo pipefail
project=projects/${INQUEST_PROJECT:-default}

# grpcurl expands the variable itself, so the token does not appear in the process list.
# shellcheck disable=SC2016
call() { grpcurl -plaintext -expand-headers -H 'authorization: Bearer ${INQUEST_TOKEN}' -d "$2" "$INQUEST_SERVER" "$1"; }

grpcurl -plaintext "$INQUEST_SERVER" list
call grpc.health.v1.Health/Check '{}'

# A report's text is a bytes field, which JSON encodes in base64.
text=$(printf 'Program received signal SIGSEGV, Segmentation fault.\n#0  pay () at till.c:7\n' | base64 | tr -d '\n')
call inquest.v1.IngestService/SubmitReport '{"parent": "'"$project"'", "report": {"program": "till", "text": "'"$text"'"}}'

buckets=
until grep signature <<<"$buckets"; do
    sleep 0.2
    buckets=$(call inquest.v1.BucketService/ListBuckets '{"parent": "'"$project"'/programs/till"}')
done

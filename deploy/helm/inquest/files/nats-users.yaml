# The permissions of each service's NATS user. Only ingest can create tokens or change projects.
#
#   reads      the streams that the service may read
#   purges     the streams that the service may purge
#   erases     the streams from which the service may delete individual messages
#   events     the events that the service may publish
#   registry   the registry keys that the service may write, where SERVICE stands for the service's name
#   subjects   other subjects that the service may publish to

# Every service may create these streams, because the first service that starts creates them all.
streams: &all
  - INQUEST_EVENTS
  - INQUEST_WORK
  - INQUEST_ADVICE
  - INQUEST_PEERS
  - INQUEST_IDS
  - KV_inquest_registry
  - KV_inquest_memos
  - OBJ_inquest_blobs

everyService:
  reads: [KV_inquest_registry]
  registry: [service-tokens.SERVICE.*, addresses.SERVICE.*, hosts.>, sizes.SERVICE, probe]
  subjects: [$KV.inquest_memos.probe]

# A service that writes to a stream must also be allowed to purge that stream. Services use purge requests to delete
# blobs, and to find out whether a NATS cluster has already stored a message that they send again.
services:
  # Ingest needs every stream, because it also creates backups, restores them and performs erasures.
  ingest:
    reads: *all
    purges: *all
    erases: *all
    registry: [">"]
    subjects: [inquest.>, $KV.inquest_memos.>, $O.inquest_blobs.>]
  bucket:
    reads: [INQUEST_EVENTS, INQUEST_WORK, INQUEST_PEERS, OBJ_inquest_blobs]
    purges: [INQUEST_EVENTS, INQUEST_WORK, INQUEST_ADVICE, INQUEST_PEERS, OBJ_inquest_blobs]
    events: [bucket.*, investigation.*]
    registry: [sealing-key, settled.bucket.>, progress.work.>]
    subjects: [inquest.advice.>, inquest.peers.bucket, inquest.ids, $O.inquest_blobs.>]
  symex:
    reads: [INQUEST_EVENTS, OBJ_inquest_blobs]
    purges: [INQUEST_EVENTS, OBJ_inquest_blobs]
    events: [tests.generated]
    subjects: [$O.inquest_blobs.>]
  localize:
    reads: [INQUEST_EVENTS, OBJ_inquest_blobs]
    purges: [INQUEST_EVENTS, OBJ_inquest_blobs]
    events: [spectra.collected, fault.localized, cause.localized]
    subjects: [$O.inquest_blobs.>]
  commitsearch:
    reads: [INQUEST_EVENTS, OBJ_inquest_blobs]
    purges: [INQUEST_EVENTS, OBJ_inquest_blobs]
    events: [build.*, alert.ranked, commits.ranked, verification.*, fix.proposed]
    registry: [sealing-key, repositories.*]
    subjects: [$O.inquest_blobs.>]
  # The console gets all its data from the other services, so it needs no further permissions.
  console: {}

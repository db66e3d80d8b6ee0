# What each service's NATS user may do: the streams that it reads, purges and erases messages from, and the events,
# keys of the registry and other subjects that it writes. Only ingest can make tokens or change projects.

# Whichever service starts first makes these.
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

# A service that writes to a stream needs to purge it too. That is how it removes blobs, and how it finds out whether a
# cluster has stored a message that it sends again.
services:
  # It also makes backups, restores them and carries out erasures.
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
  # It asks the other services for all that it shows.
  console: {}

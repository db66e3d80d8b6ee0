version: v2
lint:
  use:
    - STANDARD
    - COMMENTS
  # As in Google's AIPs, a method returns its resource, not a wrapper of its own.
  except:
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_RESPONSE_STANDARD_NAME
  # A stream of reports carries the requests of the single call.
  ignore_only:
    RPC_REQUEST_STANDARD_NAME:
      - inquest/v1/ingest.proto
breaking:
  use:
    - FILE

version: v2
lint:
  use:
    - STANDARD
    - COMMENTS
  except:
    # The service is berth.v1.ControlPlane by contract.
    - SERVICE_SUFFIX
  # Not ours to name.
  ignore: [grpc]
  ignore_only:
    # The link is one stream of mixed messages, not requests and responses.
    RPC_REQUEST_STANDARD_NAME: [berth/agent/v1/agent_link.proto]
    RPC_RESPONSE_STANDARD_NAME: [berth/agent/v1/agent_link.proto]
breaking:
  # Against baseline.binpb; docs/operations/upgrade.md says how to move that. Nothing may be
  # removed, renamed, renumbered or retyped, but a message may move to another file.
  use:
    - PACKAGE
    - FIELD_NO_DELETE_UNLESS_NAME_RESERVED
    - FIELD_NO_DELETE_UNLESS_NUMBER_RESERVED
  ignore_only:
    # No client compiles the stored records, so a field may go if its name and number are reserved.
    FIELD_NO_DELETE: [berth/store]

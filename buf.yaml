version: v2
modules:
  - path: api
lint:
  use: [STANDARD]
  # The names of the health protocol are not ours to choose.
  ignore: [api/grpc]
  service_suffix: Executor
  # run and job respond with the same message.
  except: [RPC_REQUEST_RESPONSE_UNIQUE, RPC_RESPONSE_STANDARD_NAME]

# Two pipelines that never meet: agents' traces go into Antumbra, and Antumbra's own traces come out.
receivers:
  otlp/agents:
    protocols:
      grpc: { endpoint: 0.0.0.0:4317 }
      http: { endpoint: 0.0.0.0:4318 }
  otlp/antumbra:
    protocols:
      http: { endpoint: 0.0.0.0:4319 }

processors:
  memory_limiter: { check_interval: 1s, limit_mib: 400 }
  batch: { send_batch_size: 512, send_batch_max_size: 512 }

exporters:
  otlp_http/ingest:
    endpoint: http://ingest:8470
    headers:
      Authorization: Bearer ${env:ANTUMBRA_INGEST_KEY}
    # Never give up: ingest answers 429 or 503 only for what passes.
    retry_on_failure: { max_elapsed_time: 0s }
  # Put the exporter of your tracing backend in its place.
  debug: { verbosity: basic }

service:
  pipelines:
    traces/agents:
      receivers: [otlp/agents]
      processors: [memory_limiter, batch]
      exporters: [otlp_http/ingest]
    traces/antumbra:
      receivers: [otlp/antumbra]
      processors: [memory_limiter, batch]
      exporters: [debug]

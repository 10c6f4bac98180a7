# Jaeger 2 as one process: OTLP over HTTP in, Badger on disk, and the UI with its API.
service:
  extensions: [jaeger_storage, jaeger_query, healthcheckv2]
  pipelines:
    traces:
      receivers: [otlp]
      processors: [batch]
      exporters: [jaeger_storage_exporter]
  telemetry:
    metrics: { level: none }
    logs: { level: warn }

receivers:
  otlp:
    protocols:
      http: { endpoint: '0.0.0.0:4318' }

processors:
  batch:

exporters:
  jaeger_storage_exporter: { trace_storage: disk }

extensions:
  jaeger_storage:
    backends:
      disk:
        badger:
          ephemeral: false
          directories: { keys: /tmp/jaeger/keys, values: /tmp/jaeger/values }
          ttl: { spans: 72h }
  jaeger_query:
    storage: { traces: disk }
    http: { endpoint: '0.0.0.0:16686' }
    grpc: { endpoint: '127.0.0.1:16685' }
  healthcheckv2:
    use_v2: true
    http: { endpoint: '127.0.0.1:13133' }

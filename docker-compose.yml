# A cluster on one machine, reachable from that machine alone. See docs/compose.md.
name: stepwell

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  logging:
    driver: json-file
    options: { max-size: 20m, max-file: '5' }

x-environment:
  &environment # Unless a token is given, the scheduler generates the file, and the other roles wait for it.
  STEPWELL_TOKEN: ${STEPWELL_TOKEN:-}
  STEPWELL_TOKEN_FILE: /secrets/token
  STEPWELL_SCHEDULER: http://scheduler:7700
  STEPWELL_REDIS: redis://redis:6379
  OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318

x-healthcheck: &healthcheck
  interval: 10s
  timeout: 10s
  retries: 3
  start_period: 60s

services:
  redis:
    <<: *service
    image: redis:7.4.7-alpine
    user: redis
    command: [redis-server, /etc/redis/redis.conf]
    volumes:
      - ./deploy/redis.conf:/etc/redis/redis.conf:ro
      - redis:/data
    healthcheck:
      <<: *healthcheck
      test: [CMD, redis-cli, -e, -h, 127.0.0.1, -p, '6379', ping]

  jaeger:
    <<: *service
    image: jaegertracing/jaeger:2.12.0
    command: [--config, /etc/jaeger/jaeger.yaml]
    ports: ['127.0.0.1:16686:16686', '127.0.0.1:4318:4318']
    volumes:
      - ./deploy/jaeger.yaml:/etc/jaeger/jaeger.yaml:ro
      # The image runs as uid 10001, and /tmp is its one folder where a new volume is writable by that user.
      - jaeger:/tmp
    stop_grace_period: 30s
    healthcheck:
      <<: *healthcheck
      test: [CMD, wget, -q, -O, /dev/null, 'http://127.0.0.1:13133/status']

  scheduler:
    <<: *service
    build: { context: ., target: stepwell }
    init: true
    command: [scheduler, --host, 0.0.0.0, --port, '7700', --data, /data]
    environment:
      <<: *environment
    ports: ['127.0.0.1:7700:7700']
    volumes:
      - data:/data
      - secrets:/secrets
    depends_on:
      redis: { condition: service_healthy }
      # Jobs run without Jaeger, so its health is not waited for.
      jaeger: { condition: service_started }
    stop_grace_period: 30s
    healthcheck:
      <<: *healthcheck
      test: [CMD, stepwell, health, --scheduler, 'http://127.0.0.1:7700']

  inference:
    <<: *service
    build: { context: ., target: stepwell }
    init: true
    command: [inference, --host, 0.0.0.0, --port, '7701']
    environment:
      <<: *environment
    volumes:
      - secrets:/secrets:ro
      - models:/home/node/.stepwell/models
    depends_on:
      scheduler: { condition: service_healthy }
    stop_grace_period: 45s
    healthcheck:
      <<: *healthcheck
      test: [CMD, stepwell, health, --role, inference]

  worker:
    <<: *service
    build:
      context: .
      target: worker
      additional_contexts:
        envs: ${STEPWELL_ENVS:-./envs}
    init: true
    command: [worker, --envs, /envs, --drain, 30s]
    environment:
      <<: *environment
      STEPWELL_THREADS: ${STEPWELL_THREADS:-}
      STEPWELL_ALLOW: ${STEPWELL_ALLOW:-}
    volumes:
      - secrets:/secrets:ro
      - ${STEPWELL_ENVS:-./envs}:/envs:ro
    # Docker stops services in the reverse of this order, so a draining worker still has both.
    depends_on:
      scheduler: { condition: service_healthy }
      inference: { condition: service_started }
    # Longer than --drain, after which environments still have to close.
    stop_grace_period: 45s
    healthcheck:
      <<: *healthcheck
      test: [CMD, stepwell, health, --role, worker]

volumes:
  data:
  jaeger:
  models:
  redis:
  secrets:

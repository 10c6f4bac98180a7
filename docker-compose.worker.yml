# Workers alone, for a machine that joins a cluster which docker-compose.open.yml has opened.
#
#   docker compose -f docker-compose.worker.yml up
name: stepwell-remote

services:
  worker:
    extends: { file: docker-compose.yml, service: worker }
    depends_on: !reset {}
    volumes: !override
      - ${STEPWELL_ENVS:-./envs}:/envs:ro
    environment:
      STEPWELL_TOKEN: ${STEPWELL_TOKEN:?set it to the token of the scheduler}
      STEPWELL_TOKEN_FILE: ''
      STEPWELL_SCHEDULER: http://${STEPWELL_ADDRESS:?set it to the address of the machine that runs the scheduler}:7700
      STEPWELL_REDIS: redis://:${STEPWELL_REDIS_PASSWORD:?set it to the password of Redis}@${STEPWELL_ADDRESS}:6379
      # The scheduler passes traces on to Jaeger.
      OTEL_EXPORTER_OTLP_ENDPOINT: http://${STEPWELL_ADDRESS}:7700
      OTEL_EXPORTER_OTLP_HEADERS: authorization=Bearer%20${STEPWELL_TOKEN}

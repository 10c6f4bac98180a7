# Opens the cluster to workers on other machines, which run docker-compose.worker.yml. Each port that it adds needs the
# token or Redis's password, and none is encrypted. Jaeger has no authentication, so it stays on loopback.
#
#   docker compose -f docker-compose.yml -f docker-compose.open.yml up
x-redis: &redis
  STEPWELL_REDIS: redis://:${STEPWELL_REDIS_PASSWORD}@redis:6379

services:
  redis:
    command:
      - redis-server
      - /etc/redis/redis.conf
      - --requirepass
      - ${STEPWELL_REDIS_PASSWORD:?set it to the output of `openssl rand -hex 32`}
    environment:
      REDISCLI_AUTH: ${STEPWELL_REDIS_PASSWORD}
    ports: ['${STEPWELL_ADDRESS:?set it to the IPv4 address at which the other machines reach this one}:6379:6379']

  scheduler:
    environment: *redis
    ports: ['${STEPWELL_ADDRESS}:7700:7700']

  inference:
    environment:
      STEPWELL_ADVERTISE: ${STEPWELL_ADDRESS}
    ports: ['${STEPWELL_ADDRESS}:7701:7701']

  worker:
    environment: *redis

# A whole fleet on one machine. `make stack` writes new passwords to .env and brings it up.
name: sweepyard

x-image: &image
  context: ..
  dockerfile: deploy/Dockerfile
  args:
    DEBIAN: ${DEBIAN:-debian:bookworm-slim}

x-fleet: &fleet
  SWEEPYARD_REDIS_URL: redis://:${REDIS_PASSWORD:?run make stack, or set it in deploy/.env}@redis:6379/0
  SWEEPYARD_ARCHIVE: s3://sweepyard/archive
  AWS_ENDPOINT_URL_S3: http://s3:9000
  AWS_ACCESS_KEY_ID: sweepyard
  AWS_SECRET_ACCESS_KEY: ${S3_PASSWORD:?run make stack, or set it in deploy/.env}
  AWS_DEFAULT_REGION: us-east-1

x-ready: &ready
  redis: {condition: service_healthy}
  s3: {condition: service_healthy}

services:
  redis:
    build: {<<: *image, target: services}
    command: [redis-server, --appendonly, "yes", --requirepass, "${REDIS_PASSWORD}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    healthcheck:
      test: redis-cli ping | grep -q PONG
      interval: 2s
      retries: 30
    ports: ["${BIND:-127.0.0.1}:${REDIS_PORT:-16379}:6379"]
    volumes: ["redis:/data"]
    restart: unless-stopped

  s3:
    build: {<<: *image, target: services}
    # To MinIO, a folder at the top is a bucket.
    command: [sh, -c, "mkdir -p /data/sweepyard && exec minio server --quiet /data"]
    environment:
      HOME: /tmp
      MINIO_ROOT_USER: sweepyard
      MINIO_ROOT_PASSWORD: ${S3_PASSWORD}
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    healthcheck:
      test: python -c "import urllib.request as u; u.urlopen('http://127.0.0.1:9000/minio/health/cluster')"
      interval: 2s
      retries: 30
    ports: ["${BIND:-127.0.0.1}:${S3_PORT:-19000}:9000"]
    volumes: ["archive:/data"]
    restart: unless-stopped

  worker:
    build: {<<: *image, target: sweepyard}
    command: [worker, -n, "${SLOTS:-4}"]
    environment: *fleet
    env_file:
      - {path: worker.env, required: false}  # Providers' keys, and variables passed on to tasks.
    volumes:
      - ${DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
      - /var/lib/sweepyard  # Unnamed, so that each worker has its own.
    depends_on: *ready
    init: true
    stop_grace_period: 2m
    restart: unless-stopped

  dashboard:
    build: {<<: *image, target: sweepyard}
    command: [serve, --host, 0.0.0.0, --port, "8000"]
    user: nobody
    environment:
      <<: *fleet
      SWEEPYARD_HOME: /tmp/sweepyard
      SWEEPYARD_TOKEN: ${DASHBOARD_TOKEN:?run make stack, or set it in deploy/.env}
    ports: ["${BIND:-127.0.0.1}:${DASHBOARD_PORT:-18000}:8000"]
    depends_on: *ready
    restart: unless-stopped

volumes:
  redis:
  archive:

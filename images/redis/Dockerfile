# Embedded mode's Redis, for machines that have no redis-server.
ARG DEBIAN=debian:bookworm-slim
FROM $DEBIAN
RUN apt-get update \
    && apt-get install --yes --no-install-recommends redis-server \
    && rm -rf /var/lib/apt/lists/*
USER redis

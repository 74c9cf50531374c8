# This container owns a sandbox's network, and fills the volume that init runs from.
ARG DEBIAN=debian:bookworm-slim
FROM ${DEBIAN}
RUN apt-get update \
 && apt-get install --yes --no-install-recommends \
      attr conntrack iproute2 libpython3-stdlib nftables python3-minimal \
 && rm -rf /var/lib/apt/lists/*
COPY install_init.sh network.sh /

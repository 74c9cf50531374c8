# A slot: it owns a sandbox's network, and fills the volume that init runs from.
ARG DEBIAN=debian:bookworm-slim
FROM ${DEBIAN}
RUN apt-get update \
 && apt-get install --yes --no-install-recommends conntrack iproute2 nftables python3-minimal libpython3-stdlib \
 && rm -rf /var/lib/apt/lists/*
COPY slot.sh /slot.sh

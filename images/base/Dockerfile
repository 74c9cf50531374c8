# The image of tasks that name none, and of harness builds.
ARG DEBIAN=debian:bookworm-slim
FROM ${DEBIAN}
RUN apt-get update \
 && apt-get install --yes --no-install-recommends \
      ca-certificates curl git jq nodejs patch procps sqlite3 unzip xz-utils zip \
      python-is-python3 python3 python3-pip python3-venv \
      python3-docx python3-numpy python3-pil python3-pypdf python3-pytest python3-yaml \
 && rm -rf /var/lib/apt/lists/*
WORKDIR /workspace

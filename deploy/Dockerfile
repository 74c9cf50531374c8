# Build from the repository's root:
#   docker build --file deploy/Dockerfile --target sweepyard --tag sweepyard .
ARG DEBIAN=debian:bookworm-slim

FROM ${DEBIAN} AS libraries
RUN apt-get update \
 && apt-get install --yes --no-install-recommends \
      ca-certificates git openssh-client python3 python3-venv tzdata \
 && rm -rf /var/lib/apt/lists/*
COPY deploy/certs/ /usr/local/share/ca-certificates/
RUN update-ca-certificates
ENV PATH=/opt/sweepyard/bin:$PATH \
    VIRTUAL_ENV=/opt/sweepyard \
    SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt \
    UV_COMPILE_BYTECODE=1 \
    UV_NO_CACHE=1
COPY pyproject.toml constraints.txt /source/
RUN python3 -m venv /opt/sweepyard \
 && pip install --no-cache-dir --cert "$SSL_CERT_FILE" uv \
 && uv pip install --constraint /source/constraints.txt --requirement /source/pyproject.toml

# The worker, the dashboard and the command line.
FROM libraries AS sweepyard
COPY . /source
RUN uv pip install --no-deps /source && rm -rf /source
ENV SWEEPYARD_HOME=/var/lib/sweepyard
ENTRYPOINT ["sweepyard"]
CMD ["worker"]

# Redis and an S3 server, for the compose stack.
FROM libraries AS services
COPY deploy/conda_install.py /source/
RUN apt-get update \
 && apt-get install --yes --no-install-recommends redis-server \
 && rm -rf /var/lib/apt/lists/* \
 && python /source/conda_install.py /opt/minio minio-server \
 && ln -s /opt/minio/bin/minio /usr/local/bin/ \
 && rm -rf /root/.cache \
 && install --directory --owner nobody /data
USER nobody
WORKDIR /data

# On Kubernetes, each pod's sidecar and the builder of images. Build from the repository's root:
#   docker build --file deploy/pod.Dockerfile --tag REPOSITORY:pod-VERSION .
ARG DEBIAN=debian:bookworm-slim

# Debian's own buildah is too old to keep what a step writes below a volume.
FROM ${DEBIAN} AS buildah
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates python3-pip \
 && rm -rf /var/lib/apt/lists/*
COPY deploy/certs/ /usr/local/share/ca-certificates/
COPY deploy/conda_install.py /source/
ENV SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt
RUN update-ca-certificates \
 && pip install --no-cache-dir --cert "$SSL_CERT_FILE" --break-system-packages py-rattler \
 && python3 /source/conda_install.py /opt/buildah 'buildah>=1.43' \
 && mkdir -p /buildah/bin /buildah/lib \
 && cp /opt/buildah/bin/buildah /buildah/bin \
 && cp -L $(ldd /opt/buildah/bin/buildah | grep -o '/opt/[^ ]*') /buildah/lib \
 && rm -rf /opt/buildah /root/.cache

FROM ${DEBIAN}
RUN apt-get update \
 && apt-get install --yes --no-install-recommends \
      libpython3-stdlib netavark nftables pigz python3-minimal uidmap \
 && rm -rf /var/lib/apt/lists/* \
 && echo root:1:65535 | tee /etc/subuid >/etc/subgid \
 && mkdir -p /copies /etc/containers \
 && echo '{"default": [{"type": "insecureAcceptAnything"}]}' >/etc/containers/policy.json
COPY --from=buildah /buildah /opt/buildah
RUN ln -s /opt/buildah/bin/buildah /usr/local/bin/ && buildah --version
ENV STORAGE_DRIVER=overlay
COPY images/tools/install_init.sh /tmp/
COPY worker/sandbox/init /tmp/init
COPY worker/kubernetes/sidecar /usr/local/lib/sweepyard/sidecar
# Every pod pays for what is not compiled, and for each file that it copies.
RUN cat /tmp/init/* /usr/local/lib/sweepyard/sidecar/* | sha256sum | cut -c-64 >/sources \
 && python3 -m compileall -q /usr/lib/python3.*/ /usr/local/lib/sweepyard \
 && mkdir /.sweepyard && . /tmp/install_init.sh && install_init \
 && find /.sweepyard -type f -path '*/encodings/*' \
      ! -name '__init__.*' ! -name 'aliases.*' ! -name 'ascii.*' ! -name 'utf_8.*' -delete

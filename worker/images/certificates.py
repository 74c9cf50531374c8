"""What makes an image trust the worker's own certificate authorities, such as a TLS proxy's."""

from dataclasses import dataclass

from sweepyard.worker.backend import Image
from sweepyard.worker.sandbox.indexes import Certificates

# Each family's bundle, and the folder from which its tools add to the bundle when they renew it.
_STORES = {
    "/etc/pki/tls/certs/ca-bundle.crt": "/etc/pki/ca-trust/source/anchors/",
    "/etc/ssl/ca-bundle.pem": "/etc/pki/trust/anchors/",
    (_DEBIAN := "/etc/ssl/certs/ca-certificates.crt"): "/usr/local/share/ca-certificates/",
}
BUNDLE_PATHS = tuple(_STORES)
"""Where to look for an image's bundle, in order."""
# These tools bring roots of their own. They are pointed at the system's bundle, not at a copy, so
# that an authority which a task adds there counts too.
_VARIABLES = (
    *("SSL_CERT_FILE", "PIP_CERT", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
    *("CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO"),
)


@dataclass(frozen=True)
class Trust:
    """Files to write into the image, and variables to set."""

    bundle_path: str
    """It may be a link, which is to be followed."""
    bundle: bytes
    anchors_folder: str
    anchors: dict[str, bytes]
    env: dict[str, str]


def trust(certificates: Certificates, image: Image, found: tuple[str, bytes] | None) -> Trust:
    """`found` is the image's bundle, with its path. Without one, it gets the worker's roots."""
    path, roots = found or (_DEBIAN, b"".join(certificates.public))
    return Trust(
        bundle_path=path,
        bundle=b"\n".join([roots, *certificates.private]),
        anchors_folder=_STORES[path],
        anchors={f"sweepyard-{n}.crt": each for n, each in enumerate(certificates.private)},
        env={name: path for name in _VARIABLES if name not in image.env},
    )

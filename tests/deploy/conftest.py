import subprocess
import uuid

import pytest

from tests.deploy.checkout import ROOT, debian_image


@pytest.fixture
def worker_image():
    """Built from this checkout. Set-up has built the slow layers already."""
    tag = f"sweepyard-test:{uuid.uuid4().hex}"
    build = ["docker", "build", "--file", "deploy/Dockerfile", "--target", "sweepyard"]
    options = ["--tag", tag, "--build-arg", f"DEBIAN={debian_image()}", "."]
    subprocess.run([*build, *options], cwd=ROOT, check=True)
    yield tag
    subprocess.run(["docker", "image", "rm", "--force", tag], check=True)

"""deploy/kubernetes on the cluster, with only the changes that its docs ask of a user."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tomllib
from contextlib import suppress
from urllib.request import urlopen

import tomli_w
import yaml

from tests.cluster import namespaces
from tests.cluster.namespaces import CLUSTER_SETTINGS, NODE, REPOSITORY
from tests.cluster.node import NAMESPACE, Node, kubectl, write_kubeconfig
from tests.cluster.registry import fill_registry
from tests.deploy.checkout import ROOT
from tests.servers import s3_client
from tests.waiting import wait_until

BUCKET = "cluster"


def on_a_cluster(module, main, prepare=None):
    """Runs the module again inside a new cluster, where it calls `main`. Exits with its status."""
    if not (folder := namespaces.cluster_folder()):
        with namespaces.scratch() as folder:
            fill_registry(folder)
            if prepare:
                prepare(folder)
            status = namespaces.run_inside(folder, module, sys.argv[1:])
        sys.exit(status)
    namespaces.isolate(folder)
    (node := Node(folder)).start()
    _deploy(folder, node, _start_s3(folder))
    sys.exit(main())


def client_variables():
    """Those that lead the command line to the deployed fleet."""
    return json.loads((namespaces.cluster_folder() / "client.json").read_text())


def sandbox_pods(*selectors):
    selector = ",".join(("app=sandbox", *selectors))
    return json.loads(kubectl("get", "pods", "--selector", selector, "--output", "json"))["items"]


def pods_of(bench):
    """Short of those that are being deleted."""
    owned = sandbox_pods(f"sweepyard.owner={bench.backend.owner}")
    return [pod for pod in owned if "deletionTimestamp" not in pod["metadata"]]


def _start_s3(folder):
    user, password = "sweepyard", secrets.token_hex(16)
    env = {"MINIO_ROOT_USER": user, "MINIO_ROOT_PASSWORD": password, "MINIO_UPDATE": "off"}
    command = ["minio", "server", "--quiet", "--address", f"{NODE}:9000", folder / "s3"]
    subprocess.Popen(command, env=os.environ | env | {"MINIO_BROWSER": "off"})
    wait_until(lambda: _answers(f"http://{NODE}:9000/minio/health/cluster"))
    return {
        "AWS_ENDPOINT_URL": f"http://{NODE}:9000",
        "AWS_ACCESS_KEY_ID": user,
        "AWS_SECRET_ACCESS_KEY": password,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def _answers(url):
    with suppress(OSError), urlopen(url):
        return True
    return False


def _deploy(folder, node, s3):
    password, archive = secrets.token_hex(16), f"s3://{BUCKET}/archive"
    kubectl("create", "namespace", NAMESPACE)
    _secret("sweepyard", {"REDIS_PASSWORD": password, "DASHBOARD_TOKEN": password})
    s3_client(s3).create_bucket(Bucket=BUCKET)
    kubectl("apply", "--kustomize", _customized(folder, archive, s3))
    for name in ("redis", "dashboard"):
        address = kubectl("get", "service", name, "--output", "jsonpath={.spec.clusterIP}")
        node.services[name] = address
    # The tests make their pods with no more than the worker's Role.
    write_kubeconfig(
        folder / "worker.json", kubectl("create", "token", "worker", "--duration", "6h")
    )
    os.environ["KUBECONFIG"] = str(folder / "worker.json")
    for each in ("statefulset/redis", "deployment/dashboard", "deployment/worker"):
        kubectl("rollout", "status", each, "--timeout", "10m")
    redis = kubectl("get", "pod", "redis-0", "--output", "jsonpath={.status.podIP}")
    fleet = {"SWEEPYARD_REDIS_URL": f"redis://:{password}@{redis}", "SWEEPYARD_ARCHIVE": archive}
    (folder / "client.json").write_text(json.dumps(s3 | fleet))


def _secret(name, values):
    literals = (f"--from-literal={key}={value}" for key, value in values.items())
    kubectl("create", "secret", "generic", name, *literals)


def _customized(folder, archive, s3):
    """The autoscaler is left out. The archive's variables stand in for a role that may use it."""
    copy = shutil.copytree(ROOT / "deploy/kubernetes", folder / "manifests")
    listing = yaml.safe_load((copy / "kustomization.yaml").read_text())
    listing["resources"].remove("scaling.yaml")
    listing["images"] = [
        {"name": name, "newName": REPOSITORY, "newTag": tag}
        for name, tag in {"sweepyard": "worker", "redis": "redis"}.items()
    ]
    variables = {"SWEEPYARD_ARCHIVE": archive, **s3}
    listing["configMapGenerator"][0]["literals"] = [*map("=".join, variables.items())]
    (copy / "kustomization.yaml").write_text(yaml.safe_dump(listing))
    config = tomllib.loads((copy / "config.toml").read_text())
    config["sandbox"]["kubernetes"] |= CLUSTER_SETTINGS
    (copy / "config.toml").write_text(tomli_w.dumps(config))
    return copy

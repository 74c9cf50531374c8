"""A real Kubernetes of one node, from its own programs. It must run inside namespaces.py."""

import json
import os
import secrets
import signal
import socketserver
import subprocess
import threading
from contextlib import suppress
from ipaddress import IPv4Address
from pathlib import Path

from sweepyard.worker.sandbox.egress import dns_reply
from tests.cluster.namespaces import NODE, REGISTRY, REPOSITORY, cluster_folder
from tests.cluster.registry import registry_command
from tests.waiting import wait_until

PROGRAMS = Path(__file__).parents[2] / ".tools/kubernetes"
NAMESPACE = "sweepyard"
SERVER = f"https://{NODE}:6443"

_PODS, _SERVICES, _API = "10.213.16.0/20", "10.213.1.0/24", "10.213.1.1"
_VOLUMES = 24


def kubectl(*arguments, check=True, **options):
    """As the administrator."""
    config = ["--kubeconfig", cluster_folder() / "admin.json", "--cache-dir", "/run/kubectl"]
    command = [PROGRAMS / "bin/kubectl", *config, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert not (check and done.returncode), done.stderr
    return done.stdout


def apply(*resources):
    listing = {"apiVersion": "v1", "kind": "List", "items": resources}
    kubectl("apply", "--filename", "-", input=json.dumps(listing))


def resource(kind, name, api="v1", **fields):
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name}, **fields}


def write_kubeconfig(path, token):
    authority = str(cluster_folder() / "tls.crt")
    context = {"cluster": "it", "user": "it", "namespace": NAMESPACE}
    config = {
        "clusters": [
            {"name": "it", "cluster": {"server": SERVER, "certificate-authority": authority}}
        ],
        "users": [{"name": "it", "user": {"token": token}}],
        "contexts": [{"name": "it", "context": context}],
        "current-context": "it",
    }
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "Config", **config}))


def kill_api_server():
    """It is started again at once."""
    os.kill(int((cluster_folder() / "api.pid").read_text()), signal.SIGKILL)


def await_api_server():
    wait_until(lambda: kubectl("get", "--raw", "/readyz", check=False) == "ok", timeout=300)


class Node:
    """Its processes end with the namespaces."""

    def __init__(self, folder):
        self._folder, self._admin = folder, folder / "admin.json"
        self._certificate, self._key = folder / "tls.crt", folder / "tls.key"
        self.services = {}
        """The names that its resolver knows, with their addresses."""

    def start(self):
        self._make_credentials()
        self._start_resolver()
        self._start("registry", *registry_command(self._folder, REGISTRY))
        self._start_runtime()
        self._start_control_plane()
        self._start_kubelet()
        apply(*map(self._volume, range(_VOLUMES)))
        wait_until(lambda: " Ready " in kubectl("get", "nodes"), timeout=300)

    def _start(self, name, *command):
        env = os.environ | {"PATH": f"{PROGRAMS / 'bin'}:{os.environ['PATH']}:/usr/sbin:/sbin"}
        with (self._folder / f"{name}.log").open("w") as log:
            subprocess.Popen(command, stdout=log, stderr=log, env=env, start_new_session=True)

    def _write(self, name, content):
        (path := self._folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    def _make_credentials(self):
        request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=node"]
        request += ["-addext", f"subjectAltName=IP:{NODE},IP:{_API}"]
        files = ["-keyout", self._key, "-out", self._certificate]
        subprocess.run([*request, *files], check=True, capture_output=True)
        self._write("tokens.csv", f"{(token := secrets.token_hex(16))},admin,1,system:masters\n")
        write_kubeconfig(self._admin, token)

    def _start_resolver(self):
        def address(name):
            found = self.services.get(name.partition(".")[0])
            return found and IPv4Address(found)

        def answer(request, client, _):
            with suppress(OSError):
                request[1].sendto(dns_reply(request[0], address), client)

        server = socketserver.UDPServer((NODE, 53), answer)
        threading.Thread(target=server.serve_forever, daemon=True).start()

    def _start_runtime(self):
        addresses = {"type": "host-local", "subnet": _PODS, "routes": [{"dst": "0.0.0.0/0"}]}
        plugins = [{"type": "ptp", "ipam": addresses}]
        self._write(
            "cni/pods.conflist", {"cniVersion": "1.0.0", "name": "pods", "plugins": plugins}
        )
        self._write(f"hosts/{REGISTRY}/hosts.toml", f'[host."http://{REGISTRY}"]')
        config = f"""version = 2
            [plugins."io.containerd.internal.v1.opt"]
            path = "/run/opt"
            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = "{REPOSITORY}:pause"
            restrict_oom_score_adj = true
            cni = {{bin_dir = "{PROGRAMS}/lib/cni", conf_dir = "{self._folder}/cni"}}
            registry = {{config_path = "{self._folder}/hosts"}}
        """
        self._start("containerd", "containerd", "--config", self._write("containerd.toml", config))

    def _start_control_plane(self):
        folder, certificate, key = self._folder, self._certificate, self._key
        self._start("etcd", "etcd", "--data-dir", "/run/etcd")
        flags = _flags(
            etcd_servers="http://127.0.0.1:2379",
            advertise_address=NODE,
            service_cluster_ip_range=_SERVICES,
            tls_cert_file=certificate,
            tls_private_key_file=key,
            token_auth_file=folder / "tokens.csv",
            authorization_mode="RBAC",
            service_account_issuer=SERVER,
            service_account_key_file=certificate,
            service_account_signing_key_file=key,
            kubelet_client_certificate=certificate,
            kubelet_client_key=key,
            kubelet_preferred_address_types="InternalIP",
        )
        again = f'while :; do "$@" & echo $! >{folder}/api.pid; wait; done'
        self._start("api", "sh", "-c", again, "-", "kube-apiserver", *flags)
        await_api_server()
        common = _flags(kubeconfig=self._admin, leader_elect="false", secure_port=0)
        self._start("scheduler", "kube-scheduler", *common)
        own = _flags(
            service_account_private_key_file=key,
            root_ca_file=certificate,
            flex_volume_plugin_dir="/run/plugins",
        )
        self._start("controllers", "kube-controller-manager", *common, *own)
        # With these at 0, it leaves the host's connection tracking as it is.
        zeros = ("max_per_core", "tcp_timeout_established", "tcp_timeout_close_wait")
        proxy = _flags(**{f"conntrack_{each}": 0 for each in zeros}, oom_score_adj=0)
        proxy += _flags(kubeconfig=self._admin, hostname_override="node", bind_address=NODE)
        self._start("proxy", "kube-proxy", *proxy)

    def _start_kubelet(self):
        config = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "authentication": {
                "x509": {"clientCAFile": str(self._certificate)},
                "webhook": {"enabled": False},
            },
            "authorization": {"mode": "AlwaysAllow"},
            "cgroupDriver": "cgroupfs",
            "cgroupRoot": f"/{self._folder.name}",
            "clusterDNS": [NODE],
            "enforceNodeAllocatable": [],
            "evictionHard": {"memory.available": "100Mi"},
            "failCgroupV1": False,
            "failSwapOn": False,
            "imageGCHighThresholdPercent": 100,
            "makeIPTablesUtilChains": False,
            "oomScoreAdj": 0,
            "volumePluginDir": "/run/plugins",
        }
        path = self._write("kubelet.json", config)
        flags = _flags(config=path, kubeconfig=self._admin, node_ip=NODE, hostname_override="node")
        self._start("kubelet", "kubelet", *flags)

    def _volume(self, number):
        """In place of a provisioner. Each serves one claim."""
        place = {"path": f"/var/lib/volumes/{number}", "type": "DirectoryOrCreate"}
        spec = {"capacity": {"storage": "1Ti"}, "accessModes": ["ReadWriteOnce"], "hostPath": place}
        return resource("PersistentVolume", f"volume-{number}", spec=spec)


def _flags(**values):
    return [f"--{name.replace('_', '-')}={value}" for name, value in values.items()]

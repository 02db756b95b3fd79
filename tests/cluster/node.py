"""A real Kubernetes API server on loopback, and around it a node that runs pods (inside isolate.sh only)."""

import contextlib
import json
import os
import secrets
import shutil
import subprocess
from pathlib import Path

from cluster.servers import ROOT, TOOLS, Server, answers, free_ports, program, wait_for

CACHE = (ROOT / ".tools" / "node").resolve()
DAEMONS = CACHE / "daemons" / "usr"
BRIDGE, SERVICES, REGISTRY = "10.244.0.1", "10.96.0.0/24", "127.0.0.1:5000"
NAMESPACE = "research"
PYTHON = (ROOT / ".python-version").read_text().strip()
BASE_IMAGE, SERVER_IMAGE = "localhost/debian", f"{REGISTRY}/servers:{PYTHON}"


def shell(*command, **options):
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
    return done.stdout


def write(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(value if isinstance(value, str) else json.dumps(value))
    return path


class ApiServer(contextlib.ExitStack):
    """etcd and kube-apiserver. The user "scientist" may only edit one namespace, which admits only restricted pods."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.admin, self.scientist = folder / "admin.kubeconfig", folder / "scientist.kubeconfig"

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def serve(self, *command, ready=lambda: True, **options):
        return self.enter_context(Server(command, self.folder / f"{Path(command[0]).name}.log", ready, **options))

    def kubectl(self, *arguments, **options):
        files = [f"--kubeconfig={self.admin}", f"--cache-dir={self.folder}/cache"]
        return shell(program("kubectl"), *files, *arguments, **options)

    def items(self, kind):
        return json.loads(self.kubectl("get", kind, "--output=json"))["items"]

    def create(self, *objects):
        self.kubectl("create", "-f", "-", input=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))

    @property
    def environment(self):
        """What the scientist's shell would hold."""
        homes = {name: str(self.folder / "home") for name in ("HELM_CONFIG_HOME", "HELM_CACHE_HOME", "KUBECACHEDIR")}
        return homes | {"KUBECONFIG": str(self.scientist), "PATH": f"{self.folder}/bin:{os.environ['PATH']}"}

    def start(self):
        folder, (port, client, peer) = self.folder, free_ports(3)
        (folder / "bin").mkdir()
        for name in ("kubectl", "helm"):
            (folder / "bin" / name).symlink_to(program(name))
        tokens = {self.admin: secrets.token_hex(16), self.scientist: secrets.token_hex(16)}
        write(folder / "tokens", f"{tokens[self.admin]},admin,1,system:masters\n{tokens[self.scientist]},scientist,2\n")
        for path, token in tokens.items():
            server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": f"{folder}/apiserver.crt"}
            config = {
                "current-context": "test",
                "clusters": [{"name": "test", "cluster": server}],
                "users": [{"name": "test", "user": {"token": token}}],
                "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": NAMESPACE}}],
            }
            write(path, {"apiVersion": "v1", "kind": "Config"} | config).chmod(0o600)
        shell(program("openssl"), "genrsa", "-out", folder / "accounts.key", "2048")
        etcd = f"http://127.0.0.1:{client}"
        self.serve(
            program("etcd"),
            f"--data-dir={folder}/etcd",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls=http://127.0.0.1:{peer}",
        )
        ask = [program("kubectl"), f"--kubeconfig={self.admin}", "get", "--raw=/readyz"]
        self.serve(
            program("kube-apiserver"),
            f"--etcd-servers={etcd}",
            f"--cert-dir={folder}",
            f"--secure-port={port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--service-cluster-ip-range={SERVICES}",
            f"--token-auth-file={folder}/tokens",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={folder}/accounts.key",
            f"--service-account-signing-key-file={folder}/accounts.key",
            "--kubelet-preferred-address-types=InternalIP",
            ready=lambda: subprocess.run(ask, capture_output=True).returncode == 0,
        )
        self.kubectl("create", "namespace", NAMESPACE)
        levels = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
        self.kubectl("label", "namespace", NAMESPACE, *levels)
        # The parts of the built-in `edit` role, which no controller has put together yet.
        for role in ("system:aggregate-to-view", "system:aggregate-to-edit"):
            self.kubectl("create", "rolebinding", role, f"--clusterrole={role}", "--user=scientist")


class Node(ApiServer):
    """Adds an image registry, containerd, a kubelet, the controllers, Services, DNS and two persistent volumes."""

    @property
    def environment(self):
        building = {
            "CONTAINERS_STORAGE_CONF": str(self.folder / "storage.conf"),
            "CONTAINERS_REGISTRIES_CONF": str(self.folder / "registries.conf"),
            "BUILDAH_ISOLATION": "chroot",
            "DOWNWIND_BUILDER": "buildah",
            "DOWNWIND_BUILD_ARGS": f"--build-arg BASE_IMAGE={BASE_IMAGE} --build-context wheelhouse={CACHE}/wheelhouse",
            "DOWNWIND_REGISTRY": REGISTRY,
        }
        return super().environment | building

    def start(self):
        assert os.environ.get("DOWNWIND_ISOLATED"), "A node starts only inside isolate.sh"
        super().start()
        self._start_registry()
        self._start_containerd()
        self._start_kubernetes()
        for name in ("first", "second"):
            (self.folder / name).mkdir()
            here = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["node"]}]}
            volume = {
                "capacity": {"storage": "100Gi"},
                "accessModes": ["ReadWriteOnce"],
                "local": {"path": str(self.folder / name)},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [here]}},
            }
            self.create({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": volume})

    def _start_registry(self):
        """With the base image in the builder, and in the registry one image that has PostgreSQL and SeaweedFS."""
        storage = {"filesystem": {"rootdirectory": str(CACHE / "registry")}}
        config = write(
            self.folder / "registry.yaml", {"version": "0.1", "storage": storage, "http": {"addr": REGISTRY}}
        )
        self.serve(DAEMONS / "bin/docker-registry", "serve", config, ready=lambda: answers(f"http://{REGISTRY}/v2/"))
        write(self.folder / "registries.conf", f'[[registry]]\nlocation = "{REGISTRY}"\ninsecure = true\n')
        write(
            self.folder / "storage.conf",
            f'[storage]\ndriver = "overlay"\nrunroot = "/run/buildah"\ngraphroot = "{CACHE}/buildah"\n',
        )
        # Its record of the layers that the registry has, which saves compressing them again.
        (CACHE / "pushed").mkdir(exist_ok=True)
        Path("/var/lib/containers").symlink_to(CACHE / "pushed")

        def buildah(*arguments):
            return shell("buildah", *arguments, env=os.environ | self.environment).strip()

        if SERVER_IMAGE not in buildah("images", "--format={{.Name}}:{{.Tag}}"):
            container, conda = buildah("from", "scratch"), TOOLS.parent.resolve()
            buildah("add", container, CACHE / f"debian-{PYTHON}.tar", "/")
            buildah("config", "--env=PATH=/opt/python/bin:/usr/sbin:/usr/bin", container)
            buildah("commit", container, BASE_IMAGE)
            unused = shutil.ignore_patterns("kube*", "helm", "etcd*", "coredns", "include", "*.a")
            shutil.copytree(conda, f"{buildah('mount', container)}{conda}", symlinks=True, ignore=unused)
            buildah("run", container, "useradd", "--uid=999", "postgres")
            buildah("config", f"--env=PATH=/usr/bin:{conda}/bin", '--entrypoint=["sleep", "infinity"]', container)
            buildah("commit", "--rm", container, SERVER_IMAGE)
        buildah("push", SERVER_IMAGE)

    def _start_containerd(self):
        runtime = write(self.folder / "crun", '#!/bin/sh\nexec crun --cgroup-manager=disabled "$@"\n')
        runtime.chmod(0o755)
        # Pods have a route to Services and none beyond.
        addresses = {"type": "host-local", "subnet": "10.244.0.0/24", "routes": [{"dst": SERVICES}]}
        network = {"type": "bridge", "bridge": "pods", "isGateway": True, "hairpinMode": True, "ipam": addresses}
        write(self.folder / "cni/pods.conflist", {"cniVersion": "1.0.0", "name": "pods", "plugins": [network]})
        config = f"""
            version = 2
            root = "{CACHE}/containerd"
            disabled_plugins = ["io.containerd.internal.v1.opt"]
            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = "{SERVER_IMAGE}"
            disable_cgroup = true
            disable_apparmor = true
            restrict_oom_score_adj = true
            cni = {{bin_dir = "{DAEMONS}/lib/cni", conf_dir = "{self.folder}/cni"}}
            [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
            runtime_type = "io.containerd.runc.v2"
            options = {{BinaryName = "{runtime}"}}
        """
        self.serve(
            DAEMONS / "bin/containerd",
            f"--config={write(self.folder / 'containerd.toml', config)}",
            ready=Path("/run/containerd/containerd.sock").exists,
            env=os.environ | {"PATH": f"{DAEMONS}/bin:{os.environ['PATH']}"},
        )

    def _start_kubernetes(self):
        access = f"--kubeconfig={self.admin}"
        kubelet = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
            "authorization": {"mode": "AlwaysAllow"},
            "clusterDNS": [BRIDGE],
            "clusterDomain": "cluster.local",
            "resolvConf": "",
            "cgroupsPerQOS": False,
            "enforceNodeAllocatable": [],
            "evictionHard": {"memory.available": "100Mi"},
            "imageGCHighThresholdPercent": 100,
            "failSwapOn": False,
            "protectKernelDefaults": True,
            "oomScoreAdj": 0,
            "localStorageCapacityIsolation": False,
            "makeIPTablesUtilChains": False,
            "volumePluginDir": "/var/lib/kubelet/plugins",
        }
        config = write(self.folder / "kubelet.json", kubelet)
        self.serve(program("kubelet"), access, f"--config={config}", f"--node-ip={BRIDGE}")
        alone = ["--leader-elect=false", "--secure-port=0"]
        self.serve(program("kube-controller-manager"), access, *alone, f"--root-ca-file={self.folder}/apiserver.crt")
        self.serve(program("kube-scheduler"), access, *alone)
        untouched = ["max-per-core", "tcp-timeout-established", "tcp-timeout-close-wait"]
        conntrack = [f"--conntrack-{name}=0" for name in untouched]
        self.serve(program("kube-proxy"), access, "--masquerade-all", "--oom-score-adj=0", *conntrack)
        zone = f".:53 {{\nbind {BRIDGE}\nkubernetes cluster.local {{\nkubeconfig {self.admin} test\n}}\n}}\n"
        self.serve(program("coredns"), f"-conf={write(self.folder / 'Corefile', zone)}")
        wait_for(lambda: " Ready" in self.kubectl("get", "nodes"), "the node", pause=1)

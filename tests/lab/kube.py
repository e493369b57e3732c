"""A real Kubernetes, on one machine, whose pods run."""

import base64
import json
import secrets

from tests.lab.base import Lab
from tests.lab.machine import MAKE_FUSE, Machine
from tests.lab.netfs import NetFs
from tests.lab.paths import CACHE
from tests.lab.process import Result, run

_BIN = "/opt/kubernetes/bin"
_ETC = "/etc/kubernetes"
_PODS = "10.81.0.0/24"
_KUBECTL = f"{_BIN}/kubectl --kubeconfig={_ETC}/admin.conf"

_CONTAINERD = """\
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:lab"
restrict_oom_score_adj = true  # lowering it takes CAP_SYS_RESOURCE, which a sandbox may lack
disable_apparmor = true
cni = {bin_dir = "/usr/lib/cni", conf_dir = "/etc/kubernetes/cni"}
"""
_NETWORK = {
    "cniVersion": "1.0.0",
    "name": "lab",
    "plugins": [
        {
            "type": "bridge",
            "bridge": "pods0",
            "isGateway": True,
            "ipam": {"type": "host-local", "subnet": _PODS, "routes": [{"dst": "10.79.0.0/24"}]},
        }
    ],
}
_KUBELET = """\
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
maxOpenFiles: 4096
makeIPTablesUtilChains: false
volumePluginDir: /run/flex
# Anyone who reaches it is let in, and only the box does.
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
# A nearly full disk must cost no image, since none can be pulled again.
evictionHard: {memory.available: 100Mi, nodefs.available: 100Mi, imagefs.available: 100Mi}
imageGCHighThresholdPercent: 100
"""
# A FlexVolume driver, since that is the simplest way to give each pod a mount of its own.
_DRIVER = """\
#!/bin/sh
case $1 in
  init) ;;
  mount) {mount} "$2" > /dev/null 2>&1 || exit ;;
  unmount) umount --lazy "$2" ;;
  *) echo '{{"status": "Not supported"}}'; exit 1 ;;
esac
echo '{{"status": "Success", "capabilities": {{"attach": false, "selinuxRelabel": false, "fsGroup": false}}}}'
"""
_ON_THE_NODE, _ON_THE_NETWORK = "hostPath: {path: /srv/shared}", "flexVolume: {driver: lab/netfs}"
_VOLUME = """\
apiVersion: v1
kind: PersistentVolume
metadata: {name: shared}
spec: {storageClassName: "", accessModes: [ReadWriteMany], capacity: {storage: 100Gi}, hostPath: {path: /srv/shared}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: shared}
spec: {storageClassName: "", accessModes: [ReadWriteMany], resources: {requests: {storage: 100Gi}}, volumeName: shared}
"""


class KubeLab(Lab):
    """`kubeconfig` is an administrator's; `env` names it, and the laptop has `kubectl`.

    The namespace `default` has a claim called `claim`, whose files the test finds in `volume`. With `netfs`, it is
    on a network file system that caches for that many seconds, and each pod mounts that as a node of its own would.
    """

    claim = "shared"

    def __init__(
        self, *, gpus: int = 2, gpu_type: str = "Tesla-T4", netfs: float = 0, within: Lab | None = None
    ) -> None:
        super().__init__(within)
        self._gpus, self._gpu_type, self._netfs = gpus, gpu_type, netfs

    def kubectl(self, arguments: str, *, check: bool = True, input: str = "") -> Result:
        return self.run(f"kubectl {arguments}", check=check, input=input)

    def evict(self, pod: str, namespace: str = "default") -> None:
        eviction = json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}})
        self.kubectl(f"create --raw /api/v1/namespaces/{namespace}/pods/{pod}/eviction -f -", input=eviction)

    def _start(self) -> None:
        self.node = Machine(self.box, "kube")
        self.node.mount(CACHE / "kubernetes", "/opt/kubernetes", readonly=True)
        self.node.mount(CACHE / "images", "/opt/images", readonly=True)
        self.volume = self.node.root / "srv/shared"
        self.volume.mkdir(parents=True)
        if self._netfs:
            self._use_netfs(NetFs(self.box, "netfs-volume", self._netfs))
        self.volume.chmod(0o1777)
        self.node.write(f"{_ETC}/containerd.toml", _CONTAINERD)
        self.node.write(f"{_ETC}/cni/lab.conflist", json.dumps(_NETWORK))
        self.node.write(f"{_ETC}/kubelet.yaml", _KUBELET)
        self._make_credentials()
        self.run(f"ln -sf {CACHE}/kubernetes/bin/kubectl /usr/local/bin; ip route add {_PODS} via {self.node.address}")
        self.node.add_service(self._start_servers)
        self.node.boot()

        self.kubectl("create -f -", input=_VOLUME.replace(_ON_THE_NODE, _ON_THE_NETWORK) if self._netfs else _VOLUME)
        capacity = json.dumps({"status": {"capacity": {"nvidia.com/gpu": str(self._gpus)}}})
        self.kubectl(f"patch node kube --subresource=status --type=merge --patch='{capacity}'")
        self.kubectl(f"label node kube nvidia.com/gpu.product={self._gpu_type}")
        self.node.wait_for(f"{_KUBECTL} get serviceaccount default")
        self.node.wait_for(f"{_KUBECTL} get pvc shared | grep Bound")
        self.node.wait_for(f"{_KUBECTL} get node kube -o jsonpath={{.status.allocatable}} | grep nvidia")
        self.node.wait_for(f'taints=$({_KUBECTL} get node kube -o jsonpath={{.spec.taints}}) && test -z "$taints"')

    def _use_netfs(self, netfs: NetFs) -> None:
        self.volume, driver = netfs.path, "/run/flex/lab~netfs/netfs"
        install = f"{MAKE_FUSE} && install -D /dev/stdin {driver}"
        text = _DRIVER.format(mount=netfs.mount_command())
        self.node.add_service(lambda: self.node.run(install, root=True, input=text))

    def _make_credentials(self) -> None:
        key, certificate = self.node.path(f"{_ETC}/api.key"), self.node.path(f"{_ETC}/api.crt")
        request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=lab"]
        run([*request, "-addext", f"subjectAltName=IP:{self.node.address}", "-keyout", key, "-out", certificate])
        token = secrets.token_hex(16)
        cluster = {
            "server": f"https://{self.node.address}:6443",
            "certificate-authority-data": base64.b64encode(certificate.read_bytes()).decode(),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "admin"}}],
            "current-context": "lab",
        }
        self.kubeconfig = self.box.folder / "kubeconfig"
        self.kubeconfig.write_text(json.dumps(config))
        self.env |= {"KUBECONFIG": str(self.kubeconfig), "KUBECACHEDIR": str(self.box.folder / "cache/kubectl")}
        self.node.write(f"{_ETC}/admin.conf", json.dumps(config))
        self.node.write(f"{_ETC}/tokens.csv", f"{token},admin,1,system:masters\n")

    def _start_servers(self) -> None:
        node = self.node

        def start(program: str, options: str) -> None:
            node.start_daemon(program, f"env --chdir={_ETC} {_BIN}/{program} {options}")

        start("etcd", "--data-dir=/var/lib/etcd")
        start(
            "kube-apiserver",
            f"--etcd-servers=http://127.0.0.1:2379 --advertise-address={node.address} --bind-address={node.address}"
            " --tls-cert-file=api.crt --tls-private-key-file=api.key --token-auth-file=tokens.csv"
            " --service-account-key-file=api.key --service-account-signing-key-file=api.key"
            " --service-account-issuer=lab --authorization-mode=RBAC --service-cluster-ip-range=10.96.0.0/24"
            " --kubelet-preferred-address-types=InternalIP"
            " --watch-cache=false",  # this etcd is too old to keep the cache current
        )
        node.run("ln -s null /dev/kmsg", root=True)  # the kubelet insists on a kernel log
        # One script, because the kubelet must share containerd's cgroups.
        node.write(
            f"{_ETC}/node.sh",
            f"containerd --config={_ETC}/containerd.toml &\n"
            "until test -e /run/api-ready; do sleep 0.1; done\n"
            f"exec {_BIN}/kubelet --config={_ETC}/kubelet.yaml --kubeconfig={_ETC}/admin.conf"
            f" --node-ip={node.address}\n",
        )
        node.start_engine("kubelet", f"sh {_ETC}/node.sh")
        node.wait_for("test -S /run/containerd/containerd.sock")
        node.run("for image in /opt/images/*; do ctr -n k8s.io images import $image || exit; done", root=True)
        node.wait_for(f"{_KUBECTL} get --raw /readyz && touch /run/api-ready", timeout=120)
        client = "--kubeconfig=admin.conf --leader-elect=false --secure-port=0"
        start("kube-scheduler", client)
        start(
            "kube-controller-manager",
            f"{client} --service-account-private-key-file=api.key --root-ca-file=api.crt"
            " --flex-volume-plugin-dir=/run/flex --pvclaimbinder-sync-period=1s",
        )
        node.wait_for(f"{_KUBECTL} get node kube | grep -w Ready", timeout=120)

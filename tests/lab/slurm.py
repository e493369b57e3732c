"""A real Slurm: a login host that is also the controller, and two compute nodes with pretend GPUs."""

import functools
import secrets
from concurrent.futures import ThreadPoolExecutor

from tests.lab.base import Lab
from tests.lab.host import Host
from tests.lab.machine import UID, USER, Machine
from tests.lab.netfs import NetFs

_GPUS = {"n1": ("a100", "NVIDIA A100-SXM4-40GB"), "n2": ("t4", "Tesla T4")}  # two of each

_CONF = """\
ClusterName=lab
SlurmctldHost=login
SlurmUser=root
StateSaveLocation=/var/lib/slurmctld
SlurmdSpoolDir=/var/lib/slurmd
# A requeued job waits out its old credential: two minutes by default.
AuthInfo=cred_expire=10
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=100
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
ReturnToService=2
KillWait=5
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
GresTypes=gpu
PartitionName=main Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=9 PreemptMode=OFF
"""
_ACCOUNTING_CONF = """\
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=login
AccountingStorageTRES=gres/gpu
AccountingStoreFlags=job_comment
"""
_SLURMDBD_CONF = """\
DbdHost=login
SlurmUser=root
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
"""
_MUNGED = (
    "mkdir /run/munge && munged --force --key-file=/etc/lab-munge.key"
    " --log-file=/run/munge/log --seed-file=/run/munge/seed"
)


class SlurmLab(Lab):
    """Submit with `ssh login sbatch`, or with `sbatch` on the laptop.

    `login` and `nodes` share the user's `home`. `shared` is a folder with the same path on them, on the laptop and in
    the test. `conf` is added to slurm.conf, and `accounting` makes `sacct` work. With `netfs`, `home` is on a network
    file system that caches for that many seconds, and `shared` still is not.
    """

    def __init__(
        self, *, accounting: bool = False, conf: str = "", netfs: float = 0, within: Lab | None = None
    ) -> None:
        super().__init__(within)
        self._accounting, self._netfs = accounting, netfs
        self._conf = _CONF + (_ACCOUNTING_CONF if accounting else "") + f"{conf}\n"

    def _start(self) -> None:
        homes = NetFs(self.box, "cluster-homes", self._netfs) if self._netfs else self.box.folder / "cluster-homes"
        self.shared = self.box.folder / "cluster-shared"
        self.shared.mkdir()
        self.shared.chmod(0o1777)
        self.login = Host(self.box, "login", homes=homes)
        self.nodes = {name: Machine(self.box, name, homes=homes) for name in _GPUS}
        self.home = self.login.home
        machines = [self.login, *self.nodes.values()]
        self._configure(machines)

        for machine in machines:
            machine.mount(self.shared, str(self.shared))
            machine.add_service(functools.partial(machine.run, _MUNGED, root=True))
        self.login.path("/var/lib/slurmctld").mkdir()
        if self._accounting:
            self.login.add_service(self._start_accounting)
        self.login.add_service(functools.partial(self.login.start_daemon, "slurmctld", "slurmctld -D"))
        for name, node in self.nodes.items():
            node.path("/var/lib/slurmd").mkdir()
            node.set_gpus([_GPUS[name][1]] * 2)
            node.add_service(functools.partial(_start_slurmd, node))

        self.box.write("/etc/passwd", f"{USER}:x:{UID}:{UID}::{self.home}:/bin/bash\n", append=True)
        self.run(_MUNGED)
        self.login.boot()
        self.login.wait_for("scontrol ping")
        with ThreadPoolExecutor() as pool:
            list(pool.map(Machine.boot, self.nodes.values()))
        self.login.wait_for("test $(sinfo --noheader --responding --partition main --states idle --format %D) = 2")

    def _configure(self, machines: list[Machine]) -> None:
        key = secrets.token_hex(32)
        nodes = "".join(f"NodeName={name} CPUs=4 RealMemory=4000 Gres=gpu:{gpu[0]}:2\n" for name, gpu in _GPUS.items())
        gres = "".join(f"NodeName={name} Name=gpu Type={gpu[0]} File=/dev/nvidia[0-1]\n" for name, gpu in _GPUS.items())
        for place in (self.box, *machines):
            place.write("/etc/hosts", "".join(f"{peer.address} {peer.name}\n" for peer in machines), append=True)
            place.write("/etc/slurm/slurm.conf", nodes + self._conf)
            place.write("/etc/slurm/gres.conf", gres)
            # No cgroup is used, but slurmd looks for some unless it is told their version.
            place.write("/etc/slurm/cgroup.conf", "CgroupPlugin=cgroup/v1\n")
            place.write("/etc/lab-munge.key", key)

    def _start_accounting(self) -> None:
        self.login.write("/etc/slurm/slurmdbd.conf", _SLURMDBD_CONF)
        self.login.run("chmod 600 /etc/slurm/slurmdbd.conf && mkdir -p /var/lib/mysql /run/mysqld", root=True)
        # slurmdbd finds an account's limits with a stored procedure, which needs the system's own tables.
        self.login.run("mariadb-install-db --no-defaults --user=root --datadir=/var/lib/mysql", root=True)
        options = "--no-defaults --user=root --skip-grant-tables --bind-address=127.0.0.1 --debug-no-sync"
        self.login.start_daemon("mariadbd", f"mariadbd {options} --datadir=/var/lib/mysql")
        self.login.wait_for("mariadb --execute 'select 1'")
        self.login.start_daemon("slurmdbd", "slurmdbd -D")
        self.login.wait_for("sacctmgr list cluster")


def _start_slurmd(node: Machine) -> None:
    node.run("mknod -m 666 /dev/nvidia0 c 1 3 && mknod -m 666 /dev/nvidia1 c 1 3", root=True)  # each is /dev/null
    node.start_daemon("slurmd", "slurmd -D -b")

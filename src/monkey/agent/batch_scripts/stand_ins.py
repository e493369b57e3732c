"""What a batch script expects of Slurm, on a machine that has none: an allocation of one node, which is this one."""

from __future__ import annotations

import math
import os
import shlex
import zlib

from ..site.member import Member
from ..site.order import Unfit

# In sh, since a container may have no Python.
_SRUN = r"""
tasks=${SLURM_NTASKS:-1} given= each=
while [ $# -gt 0 ]; do
  case $1 in
    -n|--ntasks) given=$2; shift ;;
    --ntasks=*) given=${1#*=} ;;
    -n*) given=${1#-n} ;;
    --ntasks-per-node|--tasks-per-node) each=$2; shift ;;
    --ntasks-per-node=*|--tasks-per-node=*) each=${1#*=} ;;
    -D|--chdir) cd "$2" || exit; shift ;;
    --chdir=*) cd "${1#*=}" || exit ;;
    -[AbBcCdeGiJLmMNopqrStTwWx]|--nodes|--nodelist|--exclude|--cpus-per-*|--gpus*|--gres|--gpu-bind|--cpu[-_]bind| \
    --mem|--mem-per-*|--mem-bind|--mpi|--time|--partition|--account|--qos|--job-name|--jobid|--output|--error| \
    --export|--wait|--distribution|--hint|--constraint|--threads-per-core|--ntasks-per-*|--container-image| \
    --container-mounts)
      case $1 in *=*) ;; *) shift ;; esac ;;
    --) shift; break ;;
    -*) ;;
    *) break ;;
  esac
  shift
done
[ $# -gt 0 ] || { echo "srun: no command given" >&2; exit 1; }
tasks=${given:-${each:-$tasks}}
export SLURM_NTASKS=$tasks SLURM_NPROCS=$tasks SLURM_STEP_NUM_TASKS=$tasks SLURM_TASKS_PER_NODE=$tasks
export SLURM_STEP_ID=0 SLURM_STEP_NODELIST=localhost SLURM_LAUNCH_NODE_IPADDR=127.0.0.1
[ "$tasks" -gt 1 ] || exec "$@"
task=0 pids= status=0
while [ $task -lt "$tasks" ]; do
  SLURM_PROCID=$task SLURM_LOCALID=$task "$@" &
  pids="$pids $!" task=$((task + 1))
done
for pid in $pids; do
  wait $pid || { code=$?; [ $code -lt $status ] || status=$code; }
done
exit $status
"""
_SCONTROL = """
case "$1 $2" in
  "show hostname"*) echo localhost ;;
  *) echo "monkey: this is no Slurm cluster, so \\`scontrol $*\\` does nothing" >&2; [ "$1" = show ] ;;
esac
"""
_MODULE = 'echo "monkey: this machine has no modules, so \\`module $*\\` does nothing" >&2\n'


def variables(member: Member) -> dict[str, str]:
    order, script = member.order, member.order.batch_script
    if script["nodes"] > 1:
        raise Unfit(f"is no Slurm cluster, and {script['path']} asks for {script['nodes']} nodes")
    cpus, tasks = math.ceil(order.cpus), script["tasks"]
    found: dict[str, object] = {
        **dict.fromkeys(["JOB_ID", "JOBID"], _number_for(order.job)),
        **dict.fromkeys(["JOB_NODELIST", "NODELIST", "SUBMIT_HOST"], "localhost"),
        **dict.fromkeys(["NNODES", "JOB_NUM_NODES"], 1),
        **dict.fromkeys(["PROCID", "LOCALID", "NODEID"], 0),
        **dict.fromkeys(["CPUS_ON_NODE", "JOB_CPUS_PER_NODE"], cpus),
        "TASKS_PER_NODE": tasks or 1,
        "TMPDIR": f"{member.control}/tmp",  # many sites set it, and without it `$SLURM_TMPDIR/data` is /data
    }
    os.makedirs(str(found["TMPDIR"]), exist_ok=True)
    if member.attempt > 1:
        found["RESTART_COUNT"] = member.attempt - 1
    # Slurm sets the rest only if they were asked for, and frameworks go by that.
    if tasks:
        found.update(dict.fromkeys(["NTASKS", "NPROCS", "NTASKS_PER_NODE"], tasks))
    if order.cpus_given:
        found["CPUS_PER_TASK"] = max(1, cpus // (tasks or 1))
    if order.memory:
        found["MEM_PER_NODE"] = order.memory >> 20
    if order.gpu_count:
        found.update(dict.fromkeys(["GPUS_ON_NODE", "GPUS_PER_NODE", "GPUS"], order.gpu_count))
    if "SLURM_ARRAY_TASK_COUNT" in order.env:
        found["ARRAY_JOB_ID"] = _number_for(script["sweep"] or order.job)
    return {"SLURMD_NODENAME": "localhost", **{f"SLURM_{name}": str(value) for name, value in found.items()}}


def _number_for(any_id: str) -> int:
    """Scripts do sums with a job's id, as for a port."""
    return 10**8 + zlib.crc32(any_id.encode()) % (9 * 10**8)


def install(folder: str, shell: str) -> list[str]:
    """Write the commands, and return the lines with which that shell puts them first."""
    os.makedirs(folder, exist_ok=True)
    lines = [f'export PATH={shlex.quote(folder)}:"$PATH"']
    for name, text in (("srun", _SRUN), ("scontrol", _SCONTROL), ("module", _MODULE)):
        with open(f"{folder}/{name}", "w") as file:
            file.write(f"#!/bin/sh\n{text}")
        os.chmod(file.name, 0o755)
        if shell == "bash":  # under `#!/bin/bash -l`, /etc/profile may replace the PATH
            define = f'{name}() {{ {shlex.quote(file.name)} "$@"; }}'
            lines.append(f"declare -F {name} > /dev/null || {{ {define}; export -f {name}; }}")
    return lines

"""What sbatch's refusals mean: a limit that will lift, a controller that is away, or a job that it will never take."""

from __future__ import annotations

import contextlib
import getpass
import os
import re
from typing import Sequence

from . import slurm

FULL = re.compile(r"\w*(Max|Grp)Submit\w*|temporarily unavailable|temporarily unable to accept")
NOT_NOW = re.compile(r"Unable to contact|standby mode|dependency problem|[Ss]ubmissions? disabled|inactive or drain")
IN_DOUBT = re.compile(r"timed out|Zero Bytes|Connection (reset|closed)|[Uu]nexpected message|Communication .* failure")
_OF_ONE_USER = re.compile(r"AssocMaxSubmit|MaxSubmitJobs?PerUser")


def is_closed(limit: str, options: Sequence[str]) -> bool:
    """Whether no job's end can make room under that submit limit. Sites set one of 0 to demand an account."""
    cluster = slurm.option(options, "clusters")
    with contextlib.suppress(slurm.Failed):
        if _OF_ONE_USER.search(limit):
            account = limit.startswith("Assoc") and _account(options)
            return not slurm.has_jobs(account or None, cluster)
        if limit.startswith("AssocGrp") and (account := _account(options)):
            # Other people's jobs count here, and may be hidden, so only the limit itself tells.
            rows = _accounting(cluster, "associations", f"account={account}", "format=User,GrpSubmit")
            return any(row[0] in ("", getpass.getuser()) and row[-1] == "0" for row in rows)
    return False


def explained(said: str, options: Sequence[str]) -> str:
    """sbatch's words, with the remedy if they are about the account."""
    limit = FULL.search(said)
    if not (re.search(r"\baccount\b", said, re.IGNORECASE) or (limit and is_closed(limit[0], options))):
        return said
    account, cluster = _account(options), slurm.option(options, "clusters")
    rows = _accounting(cluster, "associations", f"user={getpass.getuser()}", "format=Account")
    others = sorted({row[0] for row in rows} - {account})
    yours = f" Your {'other ' * bool(account)}accounts: {', '.join(others)}." if others else ""
    cause = f"The queue is not full: {f'the account {account}' if account else 'this account'} may submit no job here. "
    example = others[0] if len(others) == 1 else "NAME"
    remedy = f"Name an account with --sbatch account={example}, for one run or in `monkey provider add`."
    return f"{said.rstrip('.')}. {cause * bool(limit)}{remedy}{yours}"


def _account(options: Sequence[str]) -> str | None:
    """The one that the job is charged to, as far as can be told."""
    if named := slurm.option(options, "account") or os.environ.get("SBATCH_ACCOUNT"):
        return named
    rows = _accounting(slurm.option(options, "clusters"), "user", getpass.getuser(), "format=DefaultAccount")
    return rows[0][0] if rows else None


def _accounting(cluster: str | None, *what: str) -> list[list[str]]:
    """No rows where there is no accounting."""
    with contextlib.suppress(slurm.Failed):
        listed = slurm.run(["sacctmgr", "-nP", "show", *what, *([f"cluster={cluster}"] if cluster else [])], timeout=20)
        return [line.split("|") for line in listed.splitlines() if line.strip("|")]
    return []

"""What a machine has and how busy it is."""

from __future__ import annotations

import importlib.util
import os
import platform
import shutil

from ..messages import Description, GpuSurvey
from ..site.layout import Site
from . import gpus


def describe(site: Site) -> Description:
    """Quick facts. GPUs are only noted here, since asking about them can hang."""
    affinity = getattr(os, "sched_getaffinity", None)
    return {
        "host": site.host,
        "site": site.path,
        "site_id": os.readlink(site.id_link) if os.path.islink(site.id_link) else "",
        "pid": os.getpid(),
        "uid": os.getuid(),
        "python": platform.python_version(),
        "has_pip": importlib.util.find_spec("ensurepip") is not None,
        "has_gpus": shutil.which("nvidia-smi") is not None,
        "system": f"{platform.system()} {platform.machine()}",
        "cpus": len(affinity(0)) if affinity else os.cpu_count() or 1,
        "memory": os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
        "load": os.getloadavg()[0],
        "disk_free": shutil.disk_usage(site.path).free,
    }


def survey_gpus(site: Site) -> GpuSurvey:
    try:
        return {"gpus": gpus.survey(site), "trouble": None}
    except (OSError, ValueError) as error:
        return {"gpus": [], "trouble": str(error)}

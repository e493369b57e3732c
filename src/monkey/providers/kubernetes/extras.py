"""Loads the optional parts that Kubernetes needs, and says what to install if one is missing."""

import importlib.util
from collections.abc import Mapping
from typing import TYPE_CHECKING

from monkey.common.errors import UsageError
from monkey.common.home import Home
from monkey.providers.cloud.gcp import CLOUD

if TYPE_CHECKING:
    from monkey.providers.cloud.gcp.gke import Gke


def require_client() -> None:
    if not all(map(importlib.util.find_spec, ("aiohttp", "kubernetes"))):
        raise UsageError(
            "Kubernetes needs an extra: run `pip install 'monkey-runner[kubernetes]'`, then `monkey core stop`."
        )


def open_gke(home: Home, settings: Mapping[str, object], environ: Mapping[str, str] = {}) -> "Gke":
    """Blocks."""
    key = {"credentials": home.locate(str(settings["credentials"]))} if "credentials" in settings else {}
    gke: Gke = CLOUD.load("monkey.providers.cloud.gcp.gke:Gke")({**settings, **key}, environ)
    return gke

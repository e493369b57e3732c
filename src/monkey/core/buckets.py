"""Finds a job's data in buckets, with whichever credentials can read it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from monkey.providers import sources
from monkey.providers.contract import Trouble
from monkey.providers.sources import Login
from monkey.spec.cloud import VARIABLES

if TYPE_CHECKING:
    from monkey.core.core import Core


async def check(core: "Core", downloads: Mapping[str, str], shell: Mapping[str, str]) -> list[str]:
    """Refuse at submit what cannot be read. Returns notes."""
    try:
        await versions(core, downloads, shell, anew=True)
    except Trouble as error:
        return [f"Its data could not be looked up just now, and it will wait until it can be: {error}."]
    return []


async def versions(
    core: "Core", downloads: Mapping[str, str], shell: Mapping[str, str], *, anew: bool = False
) -> dict[str, str]:
    """What each path's source holds now, as a digest."""
    found = {}
    for path, url in downloads.items():
        if scheme := sources.scheme_of(url):
            found[path] = (await sources.look_up(url, _logins(core, scheme, shell), anew=anew)).version
    return found


def _logins(core: "Core", scheme: str, shell: Mapping[str, str]) -> list[Login]:
    own = {name: value for name, value in shell.items() if name.startswith(VARIABLES)}
    accounts = [each.access.account() for each in core.registry.clouds() if each.spec.type == sources.TYPES[scheme]]
    return [Login({}, own), *(Login(each.options, each.environ) for each in accounts), Login({}, own, anonymous=True)]

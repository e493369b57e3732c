"""Finds a job's data in buckets, with whichever credentials can read it."""

from collections.abc import Mapping

from monkey.common.errors import UsageError
from monkey.core.launches.registry import Registry
from monkey.core.store.secrets import Confidential
from monkey.providers import sources
from monkey.providers.contract import Trouble
from monkey.providers.sources import Login
from monkey.spec.job.cloud import VARIABLES

_AWS_KEY = {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"}


async def check(registry: Registry, downloads: Mapping[str, str], job: Confidential) -> list[str]:
    """Refuse at submit what cannot be read. Returns notes."""
    try:
        await versions(registry, downloads, job, anew=True)
    except UsageError as error:
        if job.shell is not None:
            raise
        keys = " ".join(f"--secret {name}" for name in sorted(_AWS_KEY))
        raise UsageError(
            f"{error} A core on another machine is not sent your shell: for S3 add {keys}, or give a signed URL."
        ) from None
    except Trouble as error:
        return [f"Its data could not be looked up just now, and it will wait until it can be: {error}."]
    return []


async def versions(
    registry: Registry, downloads: Mapping[str, str], job: Confidential, *, anew: bool = False
) -> dict[str, str]:
    """What each path's source holds now, as a digest."""
    found = {}
    for path, url in downloads.items():
        if scheme := sources.scheme_of(url):
            found[path] = (await sources.look_up(url, _logins(registry, scheme, job), anew=anew)).version
    return found


def _logins(registry: Registry, scheme: str, job: Confidential) -> list[Login]:
    if not job.trusted:  # with less than a whole key, the clouds' libraries would look in the core's files
        key = {name: value for name, value in job.secrets.items() if value and name in (*_AWS_KEY, "AWS_SESSION_TOKEN")}
        return [Login({}, key)] * (scheme == "s3" and key.keys() >= _AWS_KEY) + [Login({}, {}, anonymous=True)]
    own = {name: value for name, value in (job.shell or job.secrets).items() if name.startswith(VARIABLES)}
    accounts = [each.access.account() for each in registry.clouds() if each.spec.type == sources.TYPES[scheme]]
    return [Login({}, own), *(Login(each.options, each.environ) for each in accounts), Login({}, own, anonymous=True)]

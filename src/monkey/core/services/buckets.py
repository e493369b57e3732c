"""Finds a job's data in buckets, with whichever credentials can read it."""

from collections.abc import Mapping

from monkey.common.errors import UsageError
from monkey.core.launches.registry import Registry
from monkey.core.store.secrets import Confidential
from monkey.providers import sources
from monkey.providers.contract import Trouble
from monkey.providers.provisioning.login import Login
from monkey.spec.providers.clouds import cloud_of


async def check(registry: Registry, downloads: Mapping[str, str], job: Confidential) -> list[str]:
    """Refuse at submit what cannot be read. Returns notes."""
    try:
        await versions(registry, downloads, job, anew=True)
    except UsageError as error:
        if job.shell is not None:
            raise
        names = {name for kind in map(sources.cloud_at, downloads.values()) if kind for name in cloud_of(kind).secrets}
        keys = " ".join(f"--secret {name}" for name in sorted(names))
        advice = f"add {keys}, or give a signed URL" if keys else "give a signed URL"
        raise UsageError(f"{error} A core on another machine is not sent your shell: {advice}.") from None
    except Trouble as error:
        return [f"Its data could not be looked up just now, and it will wait until it can be: {error}."]
    return []


async def versions(
    registry: Registry, downloads: Mapping[str, str], job: Confidential, *, anew: bool = False
) -> dict[str, str]:
    """What each path's source holds now, as a digest."""
    found = {}
    for path, url in downloads.items():
        if kind := sources.cloud_at(url):
            found[path] = (await sources.look_up(url, _logins(registry, kind, job), anew=anew)).version
    return found


def _logins(registry: Registry, kind: str, job: Confidential) -> list[Login]:
    cloud = cloud_of(kind)
    if not job.trusted:  # with less than a whole key, the clouds' libraries would look in the core's files
        key = {name: value for name in (*cloud.secrets, *cloud.optional_secrets) if (value := job.secrets.get(name))}
        is_whole = bool(cloud.secrets) and key.keys() >= set(cloud.secrets)
        return [Login({}, key)] * is_whole + [Login({}, {}, anonymous=True)]
    own = cloud.variables_in(job.shell or job.secrets)
    accounts = [each.login() for name, each in registry.provisioners().items() if registry.get(name).spec.type == kind]
    return [Login({}, own), *accounts, Login({}, own, anonymous=True)]

"""The finding of `monkey provider check` on Docker and a site that root may not enter."""

from monkey.providers.contract import Finding, Trouble
from monkey.providers.transport.link import Link


async def findings(link: Link) -> list[Finding]:
    try:
        refusal = await link.probe_docker()
    except Trouble:  # the other findings say why it does not answer
        refusal = None
    if refusal is None:
        return []
    site = link.facts["site"]
    if not refusal:
        return [Finding("docker", True, f"it can mount {site}")]
    detail = f"its daemon cannot enter {site}, as on a home with root squash, so jobs with an `image` fail ({refusal})"
    place = "MONKEY_HOME" if link.is_home else "`path` in providers.yml"
    return [Finding("docker", False, detail, f"set {place} to a folder on a local disk, such as one in /var/tmp")]

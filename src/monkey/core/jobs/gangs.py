"""A job on several machines has a launch for each member. No I/O.

Rank 0's is the live one, and its record carries the verdict. The others, its *peers*, stand just before it, in falling
order of rank, and are stopped and given up with it. So the rest of the lifecycle sees one launch.
"""

from dataclasses import replace

from monkey.core.jobs import endings
from monkey.core.jobs.model import Job, Launch, Member, Standing, Stop
from monkey.providers.contract import MemberReport


def peers(job: Job, lead: Launch) -> list[Launch]:
    """By rank."""
    found: list[Launch] = []
    for launch in reversed(job.launches[: _index(job, lead)]):
        if launch.allocation.rank != len(found) + 1:
            break
        found.append(launch)
    return found


def lead_of(job: Job, launch: Launch) -> Launch:
    return job.launches[_index(job, launch) + launch.allocation.rank]


def _index(job: Job, launch: Launch) -> int:
    return int(launch.name.rpartition(".")[2]) - 1


def following(job: Job, lead: Launch) -> Job:
    """With the peers brought into line with their lead, as it now is."""
    if lead.allocation.rank:
        return job
    launches = list(job.launches)
    for peer in peers(job, lead):
        if peer.standing is Standing.PEER and lead.standing is Standing.LIVE:
            launches[_index(job, peer)] = replace(peer, stop=lead.stop)
        elif peer.standing is Standing.PEER:
            launches[_index(job, peer)] = replace(peer, standing=Standing.VOID, stop=lead.stop or Stop.REPLACED)
    return replace(job, launches=tuple(launches))


def noted(job: Job, lead: Launch, report: MemberReport) -> Job:
    """With what a member has reported, if the attempt that it is part of is known."""
    attempt = job.attempt(report.attempt)
    if not attempt or attempt.launch != lead.name:
        return job
    member = Member(report.rank, report.host)
    if report.done and report.ending:
        member = Member(report.rank, report.host, endings.exit_status(report.ending.code), report.sizes)
    if member in attempt.members:
        return job
    members = sorted([member, *(each for each in attempt.members if each.rank != member.rank)], key=lambda m: m.rank)
    attempts = (replace(each, members=tuple(members)) if each is attempt else each for each in job.attempts)
    return replace(job, attempts=tuple(attempts))


def paid_in_vain(job: Job) -> int:
    """How many times in a row it has had machines made for some members, and never got to start."""
    started, count = {attempt.launch for attempt in job.attempts}, 0
    for lead in reversed([launch for launch in job.launches if not launch.allocation.rank]):
        if lead.name in started or lead.stop in (Stop.PAUSE, Stop.CANCEL):
            break
        count += any(each.bill and (each.bill.cost or each.bill.rate) for each in (lead, *peers(job, lead)))
    return count

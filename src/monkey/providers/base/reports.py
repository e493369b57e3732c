"""An agent's report on a launch, as typed values."""

import time
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from monkey.agent.filesystems.written import short_streams
from monkey.agent.messages import Report
from monkey.agent.site.facts import Facts
from monkey.agent.storage.manifest import checked_digest
from monkey.providers.contract import Ending, MemberReport, Presence, Seen


def read_report(report: Report, site: str, *, restartable: bool = False) -> Seen:
    skew = time.time() - report["now"]
    skew = skew if abs(skew) > 2 else 0.0  # less than that may be the report's own delay
    if any(member.get("elsewhere") for member in report["members"]):
        return Seen(Presence.UNKNOWN, astray=True)
    members = tuple(_member(member, skew) for member in report["members"])
    newest = report["checkpoint"] or {}
    checkpoint, before = (each and checked_digest(each) for each in (newest.get("digest"), newest.get("before")))
    return Seen(
        Presence.PRESENT if members else Presence.GONE,
        members=members,
        stopped=report["stopped"],
        checkpoint=checkpoint,
        checkpoint_before=before,
        checkpoint_is_bulky=bool(newest.get("bulky")),
        site=site,
        restartable=restartable,
    )


def _member(record: Facts, skew: float) -> MemberReport:
    ending = record.get("ending")
    return MemberReport(
        attempt=int(record["attempt"]),
        rank=int(record["rank"]),
        host=record["host"],
        began_at=record["began_at"] + skew if "began_at" in record else None,
        started_at=record["started_at"] + skew if "started_at" in record else None,
        stage=record.get("stage"),
        ending=_ending(ending, skew) if ending else None,
        meeting=record.get("meeting"),
        done=record.get("done", False),
        output=checked_digest(record["output"]) if "output" in record else None,
        output_size=record.get("output_size", 0),
        uncollected=record.get("uncollected"),
        remark=record.get("remark"),
        checkpointed=record.get("checkpointed", False),
        started_over=bool(record.get("started_over")),
        failed_on_loading=bool(record.get("failed_on_loading")),
        folder=record.get("folder"),
        restored_until=record.get("restored_until"),
        downloads={path: checked_digest(each) for path, each in record.get("downloads", {}).items()},
        sizes=record["sizes"],
        cut_streams=tuple(short_streams(record)),
    )


def _ending(facts: Mapping[str, Any], skew: float) -> Ending:
    known = {each.name: facts[each.name] for each in fields(Ending) if each.name in facts}
    return Ending(**{**known, "at": facts["at"] + skew})

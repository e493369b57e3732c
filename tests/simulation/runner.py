"""One member of one attempt, behaving as agent/runner/runner.py does, and its gang, as agent/gang/ does."""

import json

from monkey.agent.metrics import batch
from monkey.agent.site.order import Cause
from tests.simulation.snapshots import Snapshot

_DIALLING, _GATHERING = 60, 1800  # seconds that a member tries to reach rank 0, and waits for the others
_FAILURES = (Cause.EXITED, Cause.BROKEN)
_OF_THE_WHOLE = (Cause.STOPPED, Cause.CANCELLED, Cause.BUDGET)


class Runner:
    def __init__(self, site, launch, attempt):
        self.site, self.world, self.launch, self.order = site, site.world, launch, launch.order
        self.name = f"{self.order.launch}#{attempt}"
        self.record = {"attempt": attempt, "rank": self.order.rank, "host": site.name, "sizes": {}}
        self.is_alive, self.has_command, self.has_rebooted = True, False, False
        self.warning = None  # the ending that a signal from its machine leads to
        self.metrics = b""
        self.gang = None
        self.fate = None  # why its gang has told it to stop
        self._is_checked = self._is_orphaned = False
        self._own_ending = None  # of rank 0, while it waits for the others'
        self._claimed_at, self._dialling_since = self.world.now, None
        self._saves = 0

    @property
    def stop_cause(self):
        if self.order.launch in self.site.markers:
            return {"cause": Cause.STOPPED}
        return self.warning or (self.fate and {"cause": self.fate})

    def next_step(self):
        """What it would do now. None while it waits."""
        record, gang = self.record, self.gang
        if not self.is_alive:
            return None
        if "ending" in record:
            return self._finish
        if self._own_ending:
            return self._conclude if gang.has_ended or (self.stop_cause and not gang.is_stopping) else None
        if self.stop_cause:
            return self._stop
        if not self._is_checked:
            return self._check
        if self.order.gang and not (gang and gang.has_met):
            return self._next_step_to_meet()
        if "began_at" not in record:
            return self._prepare
        if "started_at" not in record and not self.site.has_place_for(self.order):
            return None
        if "started_at" not in record:
            return self._start if not gang or all("began_at" in each.record for each in gang.members) else None
        return None if self._is_endless else self._work

    @property
    def _is_endless(self):
        """Where the core is due to stop a command, it must not be let off by the command's own end."""
        is_wanted_stopped = self.world.jobs[self.order.job].launch(self.order.launch).stop
        return self.site.is_held_to_a_budget(self.order) or (is_wanted_stopped and not self.world.is_stormy)

    def _did(self, what):
        self.world.tell(f"runner {what}", f"{self.name} on {self.site.name}")
        self.site.on_news(self)

    def _check(self):
        self._is_checked = True
        if (self.order.name, self.site.name) in self.world.unfit:
            self._end({"cause": Cause.UNFIT, "detail": "has no /data to mount"})
        elif self.site.foreign_gpus.intersection(map(int, self.order.gpus)):
            self._end({"cause": Cause.DECLINED, "detail": "its GPU is held by another process"})
        elif self.order.gang and not self.order.rank:
            self.gang = self.world.gangs[self.name] = Gang(self)
            self.record["meeting"] = {"attempt": self.record["attempt"], "key": self.name}
        elif not self.order.gang:
            return self._prepare()
        self._did("looks around")

    def _prepare(self):
        self.record["began_at"] = self.world.date()
        self._did("prepares")

    def _start(self):
        self.has_command, self.record["started_at"] = True, self.world.date()
        self._did("starts its command")
        self.world.promises.on_command_start(self)

    def _work(self):
        if not self.stop_cause and self.world.happens(0.6):
            return None
        if self.world.features & {"checkpoints", "tpe"} and not self.order.rank and self.world.random.random() < 0.5:
            self._save()
            return self._did("saves")
        fails = self.order.name in self.world.flaky and self.world.random.random() < 0.6
        if fails:
            self.world.promises.failed.add(self.order.job)
        self._end({"cause": Cause.EXITED, "code": int(fails)})
        self._did("fails" if fails else "succeeds")

    def _save(self):
        self._saves += 1
        if self.order.goal:
            points = {self.order.goal: [batch._pack([self._saves]), batch._pack([self.world.random.random()])]}
            line = {"v": 2, "source": batch.LOGGED, "points": points, "params": {}}
            self.metrics += json.dumps(line).encode() + b"\n"
            self.record["sizes"] = {"metrics": len(self.metrics)}
        if "checkpoints" in self.world.features:
            info = {"attempt": self.record["attempt"], "worked": self._saves}
            saved = Snapshot(f"{self.name}-{self._saves}", info)
            self.site.store[saved.digest], self.record["checkpointed"] = saved, True
            self.launch.checkpoint = {"digest": saved.digest, "attempt": info["attempt"], "at": self.world.date()}

    def _stop(self):
        if self.has_command and self.world.happens(0.7):  # it has some time to save
            return None
        if self.has_command and self.world.random.random() < 0.2:  # a stop may come too late
            return self._work()
        if self.has_command and not self.order.rank and self.world.random.random() < 0.5:
            self._save()
        self._end({**self.stop_cause, "code": 0 if self.has_command else None})
        self._did("stops")

    def _end(self, ending):
        self.has_command = False
        if self.gang and not self.order.rank:
            self._own_ending = ending
            self.gang.hear(self, ending)
            return
        if self.order.rank:
            ending = {**ending, "told": bool(self.gang), "orphaned": self._is_orphaned}
        self._record(ending)
        if self.gang:
            self.gang.hear(self, ending)

    def _record(self, ending):
        self.record["ending"] = {"at": self.world.date(), **ending}
        if _is_fine(ending) and not self.order.rank:
            self.world.promises.on_success(self)

    def _finish(self):
        self.has_command, self.record["done"] = False, True
        if "started_at" in self.record:
            output = Snapshot(self.name)
            self.site.store[output.digest], self.record["output"] = output, output.digest
        self.site.runners.remove(self)
        self._did("is done")

    # With the rest of its gang

    def meeting(self):
        if (lead := self.site.launches.get(self.order.gang["launches"][0])) and lead.runners:
            found = None if "ending" in lead.runners[-1].record else lead.runners[-1].record.get("meeting")
        else:
            found = self.launch.meeting
        return found if found and found["attempt"] >= self.record["attempt"] else None

    def _next_step_to_meet(self):
        if not self.gang and (meeting := self.meeting()):
            if self.world.gangs[meeting["key"]].is_listening:
                return self._join
            self._dialling_since = self._dialling_since or self.world.now
            return self._fail_to_join if self.world.now - self._dialling_since > _DIALLING else None
        return self._leave if self._dialling_since or self.world.now - self._claimed_at > _GATHERING else None

    def _join(self):
        self.gang = self.world.gangs[self.meeting()["key"]]
        if self.gang.is_stopping:
            self.fate = Cause.PEER
        else:
            self.gang.members.append(self)
        self._did("joins its gang")

    def _fail_to_join(self):
        self._is_orphaned = True
        self.world.promises.on_loss(self.order.gang["launches"][:1])
        self._end({"cause": Cause.BROKEN, "detail": f"{self.site.name} cannot reach rank 0"})
        self._did("cannot reach rank 0")

    def _leave(self):
        self._end({"cause": Cause.DECLINED, "detail": "waiting for the other members"})
        self._did("waits no longer")

    def _conclude(self):
        if not self.gang.has_ended:  # its own command is done, and the others' are not
            return self._end({**self._own_ending, **self.stop_cause})
        self._record({**self._own_ending, **self.gang.verdict()})
        self._did("judges its gang")

    # What befalls it

    def die(self, *, with_its_machine=False):
        """Otherwise its command lives on."""
        was_alive, self.is_alive = self.is_alive, False
        if with_its_machine:
            self.has_command, self.has_rebooted = False, True
        if not (was_alive and self.gang) or "ending" in self.record:
            return
        if self.order.rank:
            return self.gang.hear(self, {"cause": Cause.VANISHED})
        self.gang.is_broken = True
        for peer in self.gang.members[1:]:
            if not peer.fate:
                peer.fate, peer._is_orphaned = Cause.PEER, self.gang.has_met
                self.world.promises.on_loss([self.order.launch])

    def inherit(self, ending):
        """If it has died, an heir takes over, and records that."""
        if not self.is_alive and not self.record.get("done"):
            self.is_alive = True
            if "ending" not in self.record:
                is_stopped = self.order.launch in self.site.markers and ending["cause"] != Cause.VANISHED
                self._record({"cause": Cause.STOPPED} if is_stopped and not self.order.engine else ending)


class Gang:
    """What rank 0 knows of the members that have reached it."""

    def __init__(self, lead):
        self.lead, self.members, self.endings = lead, [lead], {}
        self.is_stopping = self.is_broken = False

    @property
    def is_listening(self):
        return not self.is_broken and "ending" not in self.lead.record

    @property
    def has_met(self):
        return len(self.members) == len(self.lead.order.gang["launches"])

    @property
    def has_ended(self):
        return len(self.endings) == len(self.members)

    def hear(self, member, ending):
        if member in self.members and self.is_listening:
            self.endings[member] = ending
            if not _is_fine(ending):
                self.is_stopping = True
                for each in self.members:
                    each.fate = each.fate or Cause.PEER

    def verdict(self):
        faults = [(who, it) for who, it in self.endings.items() if it["cause"] != Cause.PEER and not _is_fine(it)]
        if not faults:
            return {}
        member, ending = min(faults, key=lambda fault: fault[1]["cause"] in _FAILURES)
        cause, detail, rank = ending["cause"], ending.get("detail"), member.order.rank
        who = f"rank {rank}"
        if cause in _FAILURES:
            return {"cause": cause, "code": ending.get("code"), "detail": detail, "culprit": who, "culprit_rank": rank}
        if member is self.lead or cause in _OF_THE_WHOLE:
            return {"cause": cause, "detail": detail}
        return {"cause": Cause.PEER, "detail": f"{who} was lost or interrupted"}


def _is_fine(ending):
    return ending["cause"] == Cause.EXITED and not ending["code"]

"""The driver's side of its actors: starting them, and one place in which it waits for them all."""

import itertools
import time
import uuid
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import click
import ray
from ray.exceptions import ObjectLostError, OutOfMemoryError, RayActorError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from monkey import MonkeyError, UsageError
from monkey.train.process import ASIDE, Usage
from monkey.train.settings import Plan, Task
from monkey.train.state import Held


def ignore(*_: object) -> None:
    pass


class Calls:
    """Calls in flight. Each ends in one of two callbacks, always on the driver's main thread."""

    def __init__(self) -> None:
        self._pending: dict[Any, tuple[Callable[[Held], None], Callable[[], None]]] = {}

    def expect(self, reference: Any, answered: Callable[[Held], None], died: Callable[[], None] = ignore) -> Any:
        self._pending[reference] = answered, died
        return reference

    def forget(self, reference: Any) -> None:
        self._pending.pop(reference, None)

    def wait(self, seconds: float) -> None:
        """For one call to end. The oldest goes first, so none is starved."""
        if not self._pending:
            return time.sleep(seconds)
        for reference in ray.wait(list(self._pending), timeout=seconds)[0]:
            answered, died = self._pending.pop(reference)
            try:
                value = ray.get(reference)
            except RayTaskError as error:
                if isinstance(error.cause, MonkeyError):
                    raise error.cause from None
                raise MonkeyError(f"Training failed in {click.unstyle(str(error))}") from error
            except (RayActorError, ObjectLostError, OutOfMemoryError) as error:
                if getattr(error, "actor_init_failed", False):
                    advice = "Every machine must be able to import the task's modules."
                    raise MonkeyError(f"A worker or server could not start. {advice}\n{error}") from error
                died()
            else:
                answered(Held(value, reference))


@dataclass(eq=False)
class Actor:
    name: str
    handle: Any
    kind: type
    node: str | None
    usage: Usage = field(default_factory=lambda: Usage(0, 0))
    is_alive: bool = True


class Actors:
    """Every actor of the run, living or dead, with what it last said that it used."""

    def __init__(self, task: Task, plan: Plan, calls: Calls) -> None:
        try:
            self._task = ray.put(replace(task, test_data=None))
        except TypeError as error:
            raise UsageError(f"The task must be pickled, to be sent to the workers. {error}") from None
        self._plan, self._calls = plan, calls
        self._names = (f"monkey-train-{uuid.uuid4().hex[:8]}-{number}" for number in itertools.count())
        self._classes: dict[type, Any] = {}
        self._asked: set[Actor] = set()
        self.all: list[Actor] = []

    def start(self, kind: type, gpus: float = 0) -> Actor:
        """It reserves no CPU, so that a run fits any cluster, and a replacement never waits for room."""
        if kind not in self._classes:
            self._classes[kind] = ray.remote(num_cpus=0, concurrency_groups={ASIDE: 1}, enable_task_events=False)(kind)
        name, node = next(self._names), None if gpus else self._emptiest_node(kind)
        place = NodeAffinitySchedulingStrategy(node, soft=True) if node else "SPREAD"
        options = self._classes[kind].options(name=name, num_gpus=gpus, scheduling_strategy=place)
        self.all.append(Actor(name, options.remote(self._task, self._plan), kind, node))
        return self.all[-1]

    def kill(self, actor: Actor, died: Callable[[], None]) -> None:
        self._ask(actor)
        self._calls.expect(actor.handle.die.remote(), ignore, died)

    def end(self, actor: Actor) -> None:
        actor.is_alive = False
        ray.kill(actor.handle)

    def close(self) -> None:
        for actor in self.all:
            if actor.is_alive:
                self.end(actor)

    def ask_usage(self) -> None:
        for actor in self.all:
            if actor.is_alive and actor not in self._asked:
                self._ask(actor)

    @property
    def has_usage(self) -> bool:
        return not any(actor.is_alive for actor in self._asked)

    def _ask(self, actor: Actor) -> None:
        def note(usage: Usage) -> None:
            actor.usage = usage
            self._asked.discard(actor)

        self._asked.add(actor)
        self._calls.expect(
            actor.handle.usage.remote(),
            lambda answer: note(answer.value),
            lambda: note(replace(actor.usage, memory_bytes=0)),
        )

    def _emptiest_node(self, kind: type) -> str:
        """The driver's own, among equals."""
        here = ray.get_runtime_context().get_node_id()
        peers = Counter(actor.node for actor in self.all if actor.is_alive and actor.kind is kind)
        nodes = [node["NodeID"] for node in ray.nodes() if node["Alive"]]
        return min(nodes, key=lambda node: (peers[node], node != here))

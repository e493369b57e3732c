"""Ray's actors in one process, so that a run takes a moment and an actor can die at an exact point of any call.

Calls run while somebody waits, in a seeded order. Values are copied and come back read-only, as in Ray.
"""

import pickle
import random
import time
from collections import Counter, deque
from types import SimpleNamespace

import ray
from ray.exceptions import ActorDiedError, GetTimeoutError, RayTaskError

_NODE = "a" * 56


class Reference:
    def __init__(self):
        self.is_done, self.error = False, None

    def fill(self, value):
        buffers = []
        self.pickled = ray.cloudpickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        self.buffers, self.is_done = [bytes(each.raw()) for each in buffers], True
        return self

    def fail(self, error):
        self.is_done, self.error = True, error

    def read(self):
        if self.error:
            raise self.error
        return pickle.loads(self.pickled, buffers=self.buffers)


class Actor:
    def __init__(self, name):
        self.name, self.calls, self.instance = name, deque(), None
        self.is_alive, self.is_busy = True, False

    def __getattr__(self, method):
        def call(*arguments):
            self.calls.append((method, arguments, reference := Reference()))
            if not self.is_alive:
                self.end()
            return reference

        return SimpleNamespace(remote=call)

    def end(self):
        self.is_alive = False
        while self.calls:
            self.calls.popleft()[2].fail(ActorDiedError())
        if membership := getattr(self.instance, "_membership", None):
            membership.close()
            self.instance = None


class StandIn:
    def __init__(self, monkeypatch, seed=0):
        self.actors, self.fired = {}, []
        self._random, self._counts, self._events = random.Random(seed), Counter(), {}
        context = SimpleNamespace(get_node_id=lambda: _NODE, get_actor_name=lambda: list(self.actors)[-1])
        for name, function in {
            "is_initialized": lambda: True,
            "cluster_resources": lambda: {"memory": 2**32},
            "nodes": lambda: [{"NodeID": _NODE, "Alive": True}],
            "get_runtime_context": lambda: context,
            "get_actor": self.actors.__getitem__,
            "remote": lambda **_: self._actor_class,
            "put": lambda value: Reference().fill(value),
            "get": self._get,
            "wait": self._wait,
            "kill": Actor.end,
        }.items():
            monkeypatch.setattr(ray, name, function)
        monkeypatch.setattr(ray.util, "get_node_ip_address", lambda: "127.0.0.1")

    def at(self, when, method, count, event=Actor.end):
        """Calls `event` with the actor, "before" or "after" the `count`th call of a method, before it answers."""
        self._events[when, method, count] = event

    def living(self, kind):
        return [each for each in self.actors.values() if each.is_alive and type(each.instance).__name__ == kind]

    def _actor_class(self, kind):
        def start(name, *arguments):
            actor = self.actors[name] = Actor(name)
            actor.instance = kind(*map(_resolve, arguments))
            return actor

        return SimpleNamespace(options=lambda name, **_: SimpleNamespace(remote=lambda *given: start(name, *given)))

    def _get(self, reference, timeout=0):
        if not self._wait([reference], timeout)[0]:
            raise GetTimeoutError
        return reference.read()

    def _wait(self, references, timeout):
        while not (done := [each for each in references if each.is_done]):
            if not (able := [each for each in self.actors.values() if each.calls and not each.is_busy]):
                time.sleep(timeout)
                break
            self._run(self._random.choice(able))
        return done[:1], []

    def _run(self, actor):
        method, arguments, reference = actor.calls[0]
        if method == "die":
            return actor.end()
        self._counts[method] += 1
        count, actor.is_busy = self._counts[method], True
        try:
            self._fire("before", method, count, actor)
            if actor.is_alive:
                value = getattr(actor.instance, method)(*map(_resolve, arguments))
                self._fire("after", method, count, actor)
            if actor.is_alive:
                actor.calls.popleft()[2].fill(value)
        except Exception as error:
            if actor.is_alive:
                actor.calls.popleft()
                reference.fail(RayTaskError(method, repr(error), error).as_instanceof_cause())
        finally:
            actor.is_busy = False

    def _fire(self, when, method, count, actor):
        if event := self._events.pop((when, method, count), None):
            self.fired.append((when, method, count))
            event(actor)


def _resolve(argument):
    return argument.read() if isinstance(argument, Reference) else argument

"""Which runs a study consists of."""

import dataclasses
import hashlib
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

from monkey.common.errors import UsageError
from monkey.spec.sweeps import space
from monkey.train import PRESETS

PAPER = (
    "SYNC_CHECKPOINTING",
    "ASYNC_CHECKPOINTING",
    "SYNC_CHAIN_REPLICATION",
    "ASYNC_CHAIN_REPLICATION",
    "ASYNC_RELAXED_CONSISTENCY",
)
BUILT_IN_MODELS = ("DEBUG", "IMAGENET")
VARIED = ("experiment", "kill_times", "seed")
_FIXED = ("duration", "server_kill_timeout", "server_recovery_timeout", "workers", "model", "data", "metrics_port")
_OUR_OWN = {*VARIED, *_FIXED, "steps", "output"}
_MOST_RUNS = 10_000


@dataclass(frozen=True)
class Design:
    experiments: tuple[str, ...]
    kills: tuple[int, ...]
    seeds: tuple[int, ...]
    duration: float
    kill_after: float
    down_for: float
    workers: int
    model: str
    data: str | None
    metrics_port: int | None
    more: tuple[str, ...] = ()  # further options of `monkey train`

    def __post_init__(self) -> None:
        if not all(map(math.isfinite, (self.duration, self.kill_after, self.down_for))):
            raise UsageError("-d, -k and -r each take a number of seconds.")
        if self.model not in BUILT_IN_MODELS and not re.fullmatch(r"[\w.]+:\w+", self.model):
            raise UsageError(f"--model must be DEBUG, IMAGENET or module:factory, not {self.model!r}.")
        for word in self.more:
            if word.startswith("--") and (name := word[2:].partition("=")[0].replace("-", "_")) in _OUR_OWN:
                raise UsageError(f"A study sets --{name} itself. `monkey study --help` has its own options.")
        if (runs := len(self.experiments) * len(self.kills) * len(self.seeds)) > _MOST_RUNS:
            raise UsageError(f"That is {runs:,} runs, and a study has at most {_MOST_RUNS:,}. Give fewer --seeds.")

    def warning(self) -> str | None:
        most = max(self.kills)
        if (last_kill := most * (self.kill_after + self.down_for) - self.down_for) < self.duration:
            return None
        return (
            f"With -k {self.kill_after:g} and -r {self.down_for:g}, kill {most} is due after {last_kill:g} s, and a "
            f"run ends after {self.duration:g} s. The report counts the kills that happen; raise -d for all."
        )

    def points(self) -> list[dict[str, object]]:
        """Seed by seed, so that a study that is cut short still compares like with like."""
        return [
            {"experiment": experiment, "kill_times": kills, "seed": seed}
            for seed in self.seeds
            for kills in self.kills
            for experiment in self.experiments
        ]

    def arguments(self) -> list[str]:
        """For `monkey train`."""
        times = (f"{seconds:g}" for seconds in (self.duration, self.kill_after, self.down_for))
        fixed = zip(_FIXED, (*times, self.workers, self.model, self.data, self.metrics_port), strict=True)
        varied = [f"--{name}={{{name}}}" for name in VARIED]
        return [*varied, *(f"--{name}={value}" for name, value in fixed if value is not None), *self.more]

    def name(self, *surroundings: object) -> str:
        """By which the same study is found again. Where its metrics are served makes no difference to it."""
        essence = dataclasses.replace(self, metrics_port=None), surroundings
        return f"study-{hashlib.sha256(repr(essence).encode()).hexdigest()[:8]}"


def experiments_in(words: Iterable[str]) -> tuple[str, ...]:
    """In the order of the presets. With none, each strategy once, though some have two names."""
    groups = {**{name: [name] for name in PRESETS}, "PAPER": list(PAPER), "ALL": list(PRESETS)}
    chosen: set[str] = set()
    for word in (word.strip() for each in words for word in each.split(",")):
        if word.upper() not in groups:
            raise UsageError(f"There is no experiment {word!r}. Choose from {', '.join(groups)}.")
        chosen.update(groups[word.upper()])
    if not chosen:
        debugging_first = sorted(PRESETS, key=lambda name: not name.startswith("DEBUG"))
        chosen = set({PRESETS[name]: name for name in debugging_first}.values())
    return tuple(name for name in PRESETS if name in chosen)


def numbers_in(flag: str, text: str) -> tuple[int, ...]:
    try:
        values = space.parse_axis(flag, text).values
    except UsageError:  # in the words of `monkey sweep`
        values = ()
    if not values or not all(value.isascii() and value.isdigit() for value in values):
        raise UsageError(f"{flag} takes whole numbers, like 2, 0,2 or 0..2, and not {text!r}.")
    return tuple(sorted(set(map(int, values))))

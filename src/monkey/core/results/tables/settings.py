"""Which runs have the same settings, but for a parameter such as the seed."""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from monkey.agent.metrics.names import word_set, words_of
from monkey.spec.results.values import Value, canonical
from monkey.spec.sweeps.ranking import number
from monkey.spec.views.jobs import Params

_NUMBER = re.compile(r"(\d+(?:\.\d+)?(?:e[-+]?\d+)?)")
_LABELS = word_set("""
    out output outputs outdir log logs logging logdir save savedir run exp experiment job wandb work workdir result
    results root timestamp uuid
""")
_KINDS_OF_LABEL = word_set("name id dir directory folder path file default tag checkpoint ckpt")
_SEEDS = word_set("seed rng random")


@dataclass
class Setting:
    """The parameters of a job, or of a group of them."""

    params: Params
    sweep: str | None  # It is given only for a trial that ran as its sweep made it.
    inputs: Params = field(default_factory=dict)  # Variables, data and folders may or may not bear on the result.


@dataclass
class Partition:
    parts: list[tuple[Params, list[int]]]  # what each part's members share, and their indices
    followers: list[str]  # These parameters only follow those that were set aside.
    mixed: list[str]  # These inputs differ, and split no part.


def partition(settings: Sequence[Setting], over: Sequence[str], swept: Mapping[str, list[str]]) -> Partition:
    """Put together those that differ only in `over`, or in what follows from it. When in doubt, keep them apart.

    `swept` has the names of each sweep's parameters.
    """
    seeds = [key_of(each.params, over) for each in settings]
    rest = [{name: value for name, value in each.params.items() if name not in over} for each in settings]
    siblings = _siblings(settings, over, swept)
    followers = []
    for name in dict.fromkeys(name for params in rest for name in params):
        having = [n for n, params in enumerate(rest) if name in params]
        if len({canonical(rest[n][name]) for n in having}) < 2:
            continue
        is_masked = [_mask(name, each, [(rest[n], settings[n].params.get(each)) for n in having]) for each in over]
        values = {n: canonical(rest[n][name]) for n in having}
        # Trials that were submitted as the same but for the seed are that, whatever their script declares.
        derived_in = {settings[each[0]].sweep for each in siblings if len({values[n] for n in each if n in values}) > 1}
        tells_seed = len(set(values.values())) == len({(values[n], seeds[n]) for n in having})
        is_tag = tells_seed and (is_label(name, values.values()) or _are_seeds(name, over))
        if not ((derived_in or is_tag) and _is_needless(name, rest, seeds)):
            having = [n for n in having if settings[n].sweep in derived_in]
        for n in having:
            del rest[n][name]
        if having or any(is_masked):
            followers.append(name)
    for indices in siblings:
        # A trial that failed early, or has yet to start, has not declared what the others have.
        declared = {name: value for n in indices for name, value in rest[n].items()}
        for n in indices:
            rest[n] = {**declared, **rest[n]}
    rest = [{**params, **each.inputs} for params, each in zip(rest, settings, strict=True)]
    mixed = []
    for name in dict.fromkeys(name for each in settings for name in each.inputs):
        if _is_needless(name, rest, seeds):
            mixed.append(name)
            for params in rest:
                params.pop(name, None)
    parts: dict[Hashable, tuple[Params, list[int]]] = {}
    for n, params in enumerate(rest):
        parts.setdefault(_whole_key(params), (params, []))[1].append(n)
    return Partition(list(parts.values()), followers, mixed)


def key_of(params: Params, names: Iterable[str]) -> tuple[str | None, ...]:
    return tuple(canonical(params.get(name)) for name in names)


def _whole_key(params: Params, without: str = "") -> Hashable:
    return frozenset((name, canonical(value)) for name, value in params.items() if name != without)


def _siblings(settings: Sequence[Setting], over: Sequence[str], swept: Mapping[str, list[str]]) -> list[list[int]]:
    """The trials of one sweep whose points differ only in `over`."""
    names = {sweep: [name for name in each if name not in over] for sweep, each in swept.items()}
    found: defaultdict[Hashable, list[int]] = defaultdict(list)
    for n, each in enumerate(settings):
        if each.sweep:
            found[each.sweep, key_of(each.params, names[each.sweep])].append(n)
    return list(found.values())


def _mask(name: str, over: str, runs: list[tuple[dict[str, Value], Value]]) -> bool:
    """Turn `runs/ours-3` into `runs/ours-{seed}`, if each run has its own seed there. The rest may still matter."""
    if any(not isinstance(params[name], str) or math.isfinite(number(params[name])) for params, _ in runs):
        return False
    if len({canonical(seed) for _, seed in runs}) < 2:
        return False
    texts, hole = [str(params[name]) for params, _ in runs], f"{{{over}}}"
    if all(isinstance(seed, str) and math.isnan(number(seed)) for _, seed in runs):
        found = [
            re.subn(rf"(?<![^\W_]){re.escape(str(seed))}(?![^\W_])", lambda _: hole, text)
            for text, (_, seed) in zip(texts, runs, strict=True)
        ]
        masked = [text for text, count in found if count]
    else:
        masked = _mask_numbers(texts, [number(seed) for _, seed in runs], hole)
    if len(masked) < len(runs):
        return False
    for (params, _), text in zip(runs, masked, strict=True):
        params[name] = text
    return True


def _mask_numbers(texts: list[str], seeds: list[float], hole: str) -> list[str]:
    """In `lr1-s1` only the other runs with names of that form show which number is the seed."""
    split = [_NUMBER.split(text) for text in texts]
    places: dict[tuple[str, ...], set[int]] = {}
    for pieces, seed in zip(split, seeds, strict=True):
        own = {n for n in range(1, len(pieces), 2) if float(pieces[n]) == seed}
        form = tuple(pieces[::2])
        places[form] = places.get(form, own) & own
    if not all(places.values()):
        return []
    return ["".join(hole if n in places[tuple(each[::2])] else piece for n, piece in enumerate(each)) for each in split]


def is_label(name: str, values: Iterable[str | None]) -> bool:
    """`output_dir` and `run_name` say where results go. `model_name` and `data_dir` say what is run."""
    words = set(words_of(name))
    is_named_so = words & _LABELS or words in ({"name"}, {"id"}) or ("dir" in words and len(words) > 1)
    is_text = "timestamp" in words or not all(math.isfinite(number(value)) for value in values)
    return bool(is_named_so) and words <= _LABELS | _KINDS_OF_LABEL and is_text


def _are_seeds(name: str, over: Sequence[str]) -> bool:
    return "seed" in words_of(name) and any(_SEEDS.intersection(words_of(each)) for each in over)


def _is_needless(name: str, rest: Sequence[Params], seeds: Sequence[Hashable]) -> bool:
    """It is needed if it alone tells apart two runs of one seed."""
    runs = list(zip(rest, seeds, strict=True))
    apart = {(_whole_key(params), seed) for params, seed in runs}
    return len(apart) == len({(_whole_key(params, name), seed) for params, seed in runs})

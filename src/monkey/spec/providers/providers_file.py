"""Reads providers.yml."""

import os
import re

from monkey.spec.providers.provider import ProviderSpec
from monkey.spec.providers.provider_keys import keys_of, known_types
from monkey.spec.yaml.document import load_document
from monkey.spec.yaml.keys import Key
from monkey.spec.yaml.readers import count, text, texts
from monkey.spec.yaml.value import Value, suggest


def load_providers(path: str) -> list[ProviderSpec]:
    """The providers in the file's order. With none there is one, `local`."""
    missing = not os.path.lexists(path)  # a broken link is a mistake, not a choice to run here
    providers = None if missing else load_document(path).fields({"providers": _providers}).get("providers")
    return providers or [ProviderSpec("local", "local")]


def key_files(path: str) -> list[str]:
    """What `credentials` names. It checks nothing else, since `monkey run` has no time to look for clouds."""
    listed = load_document(path).fields({"providers": lambda value: value.items()}).get("providers", ())
    entries = [each.fields({"credentials": text}, others=lambda _: None) for each in listed if each.is_mapping]
    return [each["credentials"] for each in entries if each.get("credentials")]


def _providers(value: Value) -> list[ProviderSpec]:
    providers: dict[str, ProviderSpec] = {}
    for item in value.items():
        provider = _provider(item)
        if provider.name in providers:
            raise item.error(f"two providers are named {provider.name!r}; rename one")
        providers[provider.name] = provider
    return list(providers.values())


def _provider(value: Value) -> ProviderSpec:
    if value.is_mapping:
        head = value.fields({"name": _name, "type": _type}, others=lambda _: None)
        kind = head.get("type", head.get("name"))
        if kind and (keys := keys_of(kind)):
            options = value.fields({**COMMON_KEYS, **keys})
        else:
            options = value.fields(COMMON_KEYS, others=Value.plain)
    else:
        options = {"name": _name(value)}

    common = {key: options.pop(key) for key in COMMON_KEYS if key in options}
    if "name" not in common:
        raise value.error("this provider has no `name`; add one, like `name: lab`")
    name = common["name"]
    if "type" not in common and not keys_of(name):
        raise value.error(f"provider {name!r} has no `type`; add one of {', '.join(known_types())}")
    if common.setdefault("type", name) == "ssh" and not (options.get("hosts") or options.get("inventory")):
        raise value.error(f"provider {name!r} has no machines; add `hosts` or `inventory`")
    return ProviderSpec(**common, options=options)


def _name(value: Value) -> str:
    name = value.text()
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}", name):
        raise value.error(f"{name!r} cannot name a provider; use up to 63 letters, digits, dots, - and _, like lab-2")
    return name


def _type(value: Value) -> str:
    kind = value.text()
    if not re.fullmatch(r"[\w.-]*\w", kind, re.ASCII):
        raise value.error(f"{kind!r} is not a type of provider; {suggest(kind, known_types())}")
    return kind.lower() if keys_of(kind.lower()) else kind


COMMON_KEYS = {
    "name": Key(_name, "What `-p` calls it. `provider add` names it after its type, unless told otherwise."),
    "type": Key(_type, "One of the types below, or one that a plugin adds.", "its `name`"),
    "max_jobs": Key(count, "The most jobs at once, over all its machines. Those pending in a cluster's queue count."),
    "max_gpus": Key(count, "The most GPUs at once, counted likewise."),
    "before": Key(texts, "Shell lines that are sourced before each build and attempt, such as `module load cuda`."),
}

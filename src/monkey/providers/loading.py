"""Finds the installed code for a type of provider, and asks it what needs no provider to be running.

An entry point in `monkey.providers` names something that makes a provider from a spec and a context, usually its class.
That may also have a `capabilities(spec)`, a `has_machines(spec, context)` and a mapping of `actions`. One in
`monkey.clouds` stands for `CloudProvider`, which has all three.
"""

import functools
import logging
from collections.abc import Callable

from monkey.common.errors import MonkeyError, UsageError
from monkey.providers.contract import Action, Capabilities, Context, Provider
from monkey.providers.provisioning.provisioner import MakesMachines, Provisioner
from monkey.spec.providers.clouds import cloud_types
from monkey.spec.providers.provider import ProviderSpec
from monkey.spec.yaml.value import suggest

log = logging.getLogger(__name__)

_Factory = Callable[[ProviderSpec, Context], Provider]


def create(spec: ProviderSpec, context: Context) -> Provider:
    """Raises UsageError whatever goes wrong, since a third party's code must not keep the core from starting."""
    where = f"{context.home.providers_file}: provider {spec.name!r}"
    try:
        return _factory(spec.type)(spec, context)
    except _UnknownType as error:
        raise UsageError(f"{where} has the unknown type {spec.type!r}; {error}") from None
    except MonkeyError:
        raise
    except Exception as error:
        log.exception("%s could not be set up", where)
        raise UsageError(f"{where} could not be set up: {error!r}. monkey.log has the details.") from None


def capabilities_of(spec: ProviderSpec) -> Capabilities:
    declare: Callable[[ProviderSpec], Capabilities] | None = getattr(_if_sound(spec), "capabilities", None)
    return declare(spec) if callable(declare) else Capabilities()


def has_machines(spec: ProviderSpec, context: Context) -> bool:
    """Whether it has made any that are still to be deleted."""
    look: Callable[[ProviderSpec, Context], bool] | None = getattr(_if_sound(spec), "has_machines", None)
    return bool(look and look(spec, context))


def action_of(spec: ProviderSpec, name: str) -> Action | None:
    action: Action | None = getattr(_if_sound(spec), "actions", {}).get(name)
    return action


def provisioner_of(provider: Provider) -> Provisioner | None:
    return provider.provisioner if isinstance(provider, MakesMachines) else None


class _UnknownType(Exception):
    pass


def _if_sound(spec: ProviderSpec) -> _Factory | None:
    """A type that cannot be loaded offers nothing. It is `create` that says why."""
    try:
        return _factory(spec.type)
    except Exception:
        return None


@functools.cache
def _factory(kind: str) -> _Factory:
    from importlib.metadata import entry_points

    types = entry_points(group="monkey.providers")
    if kind in types.names:
        factory: _Factory = types[kind].load()
        return factory
    if kind not in cloud_types():
        raise _UnknownType(suggest(kind, sorted({*types.names, *cloud_types()})))
    from monkey.providers.cloud.provider import CloudProvider  # a core with no cloud starts sooner without it

    return CloudProvider

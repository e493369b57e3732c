"""Finds the installed code for a type of provider, by its entry point."""

import functools
import logging
from collections.abc import Callable

from monkey.common.errors import MonkeyError, UsageError
from monkey.providers.contract import Capabilities, Context, Provider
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
    """It connects to nothing. A provider that declares none has none, and so has one that `create` would refuse."""
    try:
        declare: Callable[[ProviderSpec], Capabilities] | None = getattr(_factory(spec.type), "capabilities", None)
    except Exception:
        return Capabilities()
    return declare(spec) if declare else Capabilities()


class _UnknownType(Exception):
    pass


@functools.cache
def _factory(kind: str) -> _Factory:
    from importlib.metadata import entry_points

    types = entry_points(group="monkey.providers")
    if kind not in types.names:
        raise _UnknownType(suggest(kind, sorted(types.names)))
    factory: _Factory = types[kind].load()
    return factory

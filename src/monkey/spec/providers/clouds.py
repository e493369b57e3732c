"""The clouds that are installed. Each is declared by an entry point in the group `monkey.clouds`."""

import functools
from collections.abc import Mapping
from dataclasses import field
from typing import Any

from monkey.common.errors import UsageError
from monkey.common.frozen import frozen
from monkey.spec.yaml.value import Reader

_GROUP = "monkey.clouds"


@frozen()
class Cloud:
    """All that Monkey knows of a cloud before it calls it. The name of its entry point is its `type` in providers.yml.

    The command reads this too, so declare it in a module that imports no SDK. Classes are named as "module:Class",
    and only the core loads them.
    """

    summary: str  # a sentence for `monkey provider add --help`
    backend: str  # its `Backend`
    keys: Mapping[str, Reader] = field(default_factory=dict)  # in providers.yml, besides those that every cloud has
    fixed_keys: tuple[str, ...] = ("region",)  # they say where its things are, and cannot change once it is set up
    key_file: str | None = None  # what `credentials` names, if it has that key, such as "an IAM user's .csv"
    variables: tuple[str, ...] = ()  # how the names start of the shell's variables that its SDK reads
    sdk: str | None = None  # a module that it needs and that may not be installed
    sdk_advice: str = ""  # the error if that is missing
    containers: bool = False  # its machines have no root or ssh: see `Instance.shell` and `Blueprint.boot_script`
    scheme: str | None = None  # of the addresses of data in its buckets, such as "s3"
    reader: str | None = None  # the `BucketReader` for those
    secrets: tuple[str, ...] = ()  # the variables that are a whole key to its buckets, with no need of any file
    optional_secrets: tuple[str, ...] = ()  # and those that may go with them

    def load(self, name: str) -> Any:
        """One of its classes. Raises UsageError if its SDK is missing."""
        import importlib
        import pkgutil

        try:
            importlib.import_module(self.sdk) if self.sdk else None
        except ImportError:
            raise UsageError(
                self.sdk_advice or f"This cloud needs the Python package {self.sdk}. Install it."
            ) from None
        return pkgutil.resolve_name(name)

    def variables_in(self, environ: Mapping[str, str]) -> dict[str, str]:
        return {name: value for name, value in environ.items() if name.startswith(self.variables)}


@functools.cache
def cloud_types() -> Mapping[str, str]:
    """Where each is declared. To look takes a few hundredths of a second, so `monkey run` must not ask."""
    from importlib.metadata import entry_points

    return {each.name: each.value for each in sorted(entry_points(group=_GROUP), key=lambda each: each.name)}


@functools.cache
def cloud_of(kind: str) -> Cloud:
    """Raises UsageError if the type is no cloud's, or its package is broken."""
    import pkgutil

    if kind not in cloud_types():
        raise UsageError(f"{kind} is not a cloud. The clouds are {', '.join(cloud_types())}.")
    try:
        cloud = pkgutil.resolve_name(where := cloud_types()[kind])
    except Exception as error:
        raise UsageError(f"The cloud {kind} cannot be loaded from {where}: {error!r}. Install it again.") from None
    if not isinstance(cloud, Cloud):
        raise UsageError(f"The cloud {kind} cannot be loaded: {where} is no monkey.providers.cloud.Cloud.")
    return cloud


def working_clouds() -> dict[str, Cloud]:
    """A broken package is left out, so that it harms only those who name it."""
    found = {}
    for kind in cloud_types():
        try:
            found[kind] = cloud_of(kind)
        except UsageError:
            continue
    return found

import shutil
from types import SimpleNamespace

import pytest

from monkey.core.jobs.model import Output
from monkey.core.launches import fetching
from monkey.core.services.disk.fetcher import Fetcher
from monkey.core.store.signals import Signal
from monkey.providers import Capabilities
from monkey.spec.providers.provider import ProviderSpec

K, M, G = 1 << 10, 1 << 20, 1 << 30


def test_small_files_come_first_and_tiny_ones_whatever_the_limit():
    sizes = {"model": 2 * G, "plot": 600 * K, "table": 700 * K, "result": 5, "shard": 20 * M}
    assert fetching.small_ones(sizes, G) == ["result", "plot", "table"]
    assert fetching.small_ones(sizes, M) == ["result", "plot"]
    assert fetching.small_ones(sizes, 0) == ["result"]


@pytest.mark.parametrize(("free", "size", "fits"), [(100, 20, True), (100, 30, False), (5.5, 1, False)])
def test_only_a_safe_share_of_the_free_disk_is_taken(monkeypatch, free, size, fits):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=500 * G, free=free * G))
    link = SimpleNamespace(is_home=False, fetch_limit=50 * G, bulk=SimpleNamespace(home=SimpleNamespace(path="/")))
    assert (fetching.has_room("/", size * G), fetching.must_stay(link, size * G)) == (fits, not fits)


@pytest.mark.parametrize(
    ("options", "is_cloud", "follows"), [({}, False, True), ({"fetch_limit": G}, False, False), ({}, True, False)]
)
def test_large_outputs_follow_neither_from_a_bucket_nor_past_a_limit_that_was_set(options, is_cloud, follows):
    provider = SimpleNamespace(spec=ProviderSpec("lab", "ssh", options=options))
    registry = SimpleNamespace(capabilities=lambda _: Capabilities(makes_machines=is_cloud), get=lambda _: provider)
    fetcher = Fetcher(SimpleNamespace(job_changed=Signal()), registry, None, None, None)
    assert fetcher._may_follow(Output("large", 2 * G, "lab", "h1")) is follows

import pytest

from monkey.agent.runner.process_use import Held, of_container, time_between


def test_a_process_that_ends_takes_nothing_from_the_others_time_and_counts_once():
    before = {1: Held(10, 0, 0, 0), 2: Held(50, 0, 0, 0)}
    assert time_between(before, {1: Held(12, 0, 0, 0)}) == 2
    assert time_between(before, {1: Held(12, 51, 0, 0)}) == 3


@pytest.mark.parametrize(
    ("said", "figures"),
    [
        ("150.25% 1.5GiB / 7.6GiB", (1.5, 3 << 29)),
        ("0.00% 512kB / 8.2GB", (0, 512_000)),
        ("0.00% 0B / 0B", (None, None)),
        ("-- -- / --", (None, None)),
    ],
)
def test_a_container_that_is_out_of_sight_is_measured_by_its_engine(tmp_path, said, figures):
    (engine := tmp_path / "docker").write_text(f"#!/bin/sh\necho '{said}'\n")
    engine.chmod(0o755)
    assert of_container(str(engine), "name") == figures

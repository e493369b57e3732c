import pytest

from monkey.agent.injob.monkey_gpus import mapped


@pytest.mark.parametrize(
    ("given", "value", "expected"),
    [
        ("23", "0", "2"),
        ("23", "1, 0", "3,2"),
        ("23", "0,1,2,3", "2,3"),
        ("23", "7", "3"),
        ("23", "GPU-3,GPU-0", "3,2"),
        ("23", "0,-1,1", "2"),
        ("23", "-1", "-1"),
        ("23", "", ""),
        ("12", "0", "2"),
        ("12", "1", "1"),
        ("", "0,-1", ""),
    ],
)
def test_a_value_names_only_the_jobs_gpus_and_is_mapped_only_once(given, value, expected):
    gpus = {index: f"GPU-{index}abc" for index in given}
    assert mapped(value, gpus) == mapped(expected, gpus) == expected

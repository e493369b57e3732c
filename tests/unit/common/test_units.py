import pytest

from monkey.common.units import format_duration, format_size, parse_duration, parse_gpus, parse_size


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("15m", 900), ("1h 30m", 5400), ("1.5H", 5400), ("250ms", 0.25), ("7", 7)]
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "h", "-1s", "1h30", "1,5h", "4:00:00", "inf"])
def test_bad_durations(text):
    with pytest.raises(ValueError, match="like 90s"):
        parse_duration(text)


@pytest.mark.parametrize(
    ("text", "size"), [("512M", 2**29), ("16 GB", 2**34), ("16GiB", 2**34), ("1.5k", 1536), ("3B", 3), ("0", 0)]
)
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", ["", "16", "G", "-1G", "1,5G", "16X"])
def test_bad_sizes(text):
    with pytest.raises(ValueError, match="with a unit"):
        parse_size(text)


def test_gpu_requests():
    assert parse_gpus("2") == (2, None)
    assert parse_gpus("a100:2") == (2, "a100")


@pytest.mark.parametrize("text", ["", "a100", "a100:", "-1", "0.5"])
def test_bad_gpu_requests(text):
    with pytest.raises(ValueError, match="a100:2"):
        parse_gpus(text)


def test_formats_round_into_the_next_unit():
    durations = [format_duration(seconds) for seconds in (0.24, 9.96, 59.6, 3725, 90000)]
    assert durations == ["0.2s", "10s", "1m00s", "1h02m", "1d01h"]
    assert [format_size(size) for size in (0, 999, 1536, 2**34, 2**41)] == ["0B", "999B", "1.5K", "16G", "2T"]

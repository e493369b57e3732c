import itertools

import pytest

from monkey.client.results import logs
from monkey.client.results.logs import LogReader
from monkey.common.errors import MonkeyError


class Core:
    """Holds a log for each attempt, and hangs up after `most` bytes of any answer."""

    def __init__(self, *texts, most=99):
        self.texts, self.most = texts, most

    def get(self, path, **_):
        members = [{"attempt": n, "rank": 0, "log": len(text), "notes": 0} for n, text in enumerate(self.texts, 1)]
        return {"id": "job", "state": "failed", "ended": {}, "ranks": 1, "members": members}

    def download(self, path, *, attempt, start, end, **_):
        if piece := self.texts[attempt - 1][start:end][: self.most]:
            yield piece


def read(core, **how):
    return b"".join(piece for stream, piece in LogReader(core, "job").read(**how) if stream == "log")


@pytest.mark.parametrize("block", [1, 2, 99])
def test_tail_gives_the_last_lines_of_every_short_log(monkeypatch, block):
    monkeypatch.setattr(logs, "_BLOCK", block)
    texts = [bytes(letters) for size in range(4) for letters in itertools.product(b"a\n", repeat=size)]
    for first, second, count in itertools.product(texts, texts, range(5)):
        lines = first.splitlines(keepends=True) + second.splitlines(keepends=True)
        assert read(Core(first, second), tail=count) == b"".join(lines[max(0, len(lines) - count) :])


def test_a_broken_download_goes_on_where_it_stopped():
    assert read(Core(b"0123456789", b"abc", most=2)) == b"0123456789abc"
    with pytest.raises(MonkeyError, match="missing after byte 0"):
        read(Core(b"0123", most=0))

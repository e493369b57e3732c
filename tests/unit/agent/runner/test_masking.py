import base64
import json
import urllib.parse

import pytest

from monkey.agent.metrics.batch import LOGGED, Batch
from monkey.agent.runner.masking import Mask, StreamMask, conceal, reveal

SECRETS = ["hunter2", "hunter2hunter2-long", "abcab", "it's é/+"]


def streamed(secrets, *chunks):
    stream = StreamMask(Mask(secrets))
    return [stream.feed(chunk) for chunk in (*filter(None, chunks), b"")]


def test_a_secret_is_masked_wherever_the_output_is_cut():
    data = "hunter2hunter2-long, hunter2! abcab hunt it's é/+ abcab".encode()
    for first in range(len(data)):
        for second in range(first, len(data)):
            shown = streamed(SECRETS, data[:first], data[first:second], data[second:])
            assert b"".join(shown) == b"***, ***! *** hunt *** ***"


def test_only_what_may_begin_a_secret_is_held_back():
    assert streamed(SECRETS, b"step 1\r", b"a hunt", b"ed\n", b"hun") == [b"step 1\r", b"a ", b"hunted\n", b"", b"hun"]


@pytest.mark.parametrize("form", [json.dumps, repr, urllib.parse.quote_plus, lambda text: text.replace("'", "'\\''")])
def test_a_quoted_secret_is_masked(form):
    secret = "pa\"ss'é word\\"
    assert Mask([secret]).text(form(secret)).strip("\"'") == "***"


def test_each_line_of_a_secret_is_masked_but_none_that_is_too_short_to_tell():
    assert Mask(['{\r\n  "key": "abc123"\r\n}\n', "1", ""]).text('{ 1 "key": "abc123" }') == "{ 1 *** }"


def test_output_is_not_even_copied_for_a_job_with_no_secrets():
    chunk = bytes(1000)
    assert StreamMask(Mask([])).feed(chunk) is chunk


def test_a_metric_shows_no_secret_in_its_name_or_as_its_value():
    batch = Batch(LOGGED, origin="hunter2.csv")
    for name, value in {"loss/hunter2": 1, "pin": 31415926, "acc": 0.5}.items():
        batch.add(name, 1, value)
    batch.params = {"hunter2": 1}
    batch.mask(Mask(["hunter2", "31415926"]))
    assert set(batch.columns) == {"loss/***", "acc"}
    assert b"hunter2" not in batch.line()


def test_a_secret_that_was_typed_into_a_command_is_stored_by_its_name():
    secrets = {"TOKEN": "hunter2hunter2", "USER": "train"}
    stored = conceal("train.py --url=https://me:hunter2hunter2@host", secrets)
    assert stored == "train.py --url=https://me:***TOKEN***@host"
    assert reveal(stored, {**secrets, "TOKEN": "new"}) == "train.py --url=https://me:new@host"


@pytest.mark.parametrize("before", ["", "a:", "me:", "you:"])
def test_a_secret_is_masked_in_base64_wherever_it_begins(before):
    encoded = base64.b64encode(f"{before}hunter2hunter2-long!".encode()).decode()
    masked = Mask(["hunter2hunter2-long"]).text(encoded)
    assert "***" in masked and len(encoded) - len(masked) >= 20

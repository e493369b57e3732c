"""What a terminal's output becomes in the log, and how secrets are kept off the screen."""

import pytest

from monkey.agent.runner.masking import Mask
from monkey.agent.terminal.mask import PromptMask
from monkey.agent.terminal.screen import Screen
from monkey.agent.terminal.transcript import Transcript

KEY = None  # A key is typed.


def log_of(*events, columns=20):
    transcript, screen, log = Transcript(), Screen(5, columns), b""
    for event in events:
        if event is KEY:
            transcript.note_typing()
        else:
            screen.feed(event)
            log += transcript.feed(event, columns)
    return log + transcript.finish(screen)


@pytest.mark.parametrize(
    ("events", "log"),
    [
        ([b"\x1b[1;32mloss\x1b[0m 0.5\r", b"\n\x1b]0;title\x07done\r\n"], b"loss 0.5\ndone\n"),
        ([b"\r1%", b"\r2%\r", b"3%\r\n"], b"1%\r2%\r3%\n"),
        ([b"(Pdb) ", KEY, b"p y", KEY, b"\b\x1b[K", KEY, b"x\r\n1\r\n"], b"(Pdb) p x\n1\n"),
        ([b"$ ", KEY, b"ac\b\x1b[1@b", KEY, b"\r\n\x1b[?2004l\rout\r\n"], b"$ abc\nout\n"),
        ([b"$ ", KEY, b"old\r\x1b[K$ recalled\r\n"], b"$ recalled\n"),
        ([b"$ ", KEY, b"a" * 18 + b" \r" + b"bb\r\n"], b"$ " + b"a" * 18 + b"bb\n"),
        ([b"(Pdb) ", b"\r\x1b[K\r(Pdb) ", b"\r", b"(Pdb) ", KEY, b"c\r\n"], b"(Pdb) c\n"),
        ([b"Password: ", KEY, KEY, b"\r\nin\r\n"], b"Password: \nin\n"),
        ([b"a\r\n\x1b[?1049hdrawn", b"\x1b[?1049lb\r\n"], b"a\nb\n"),
        ([b"a\r\n\x1b[?1049h\x1b[Hdrawn\x1b[3;1HKeyError"], b"a\ndrawn\nKeyError\n"),
        ([b"> ", KEY, b"unfinished"], b"> unfinished"),
    ],
)
def test_the_log_reads_as_the_screen_did(events, log):
    assert log_of(*events) == log


def test_a_prompt_is_logged_before_it_is_answered():
    assert Transcript().feed(b"(Pdb) ", 80) == b"(Pdb) "


def test_a_prompt_or_an_echo_that_begins_like_a_secret_is_not_held_back():
    assert PromptMask(Mask(["(Pdb) secret"])).feed(b"(Pdb) ") == b"(Pdb) "
    mask = PromptMask(Mask(["printer1"]))
    assert [mask.feed(bytes([key]), bytes([key])) for key in b"print("] == [bytes([key]) for key in b"print("]


@pytest.mark.parametrize("cut", range(1, 16))
def test_a_secret_in_two_parts_is_never_shown(cut):
    mask, output, screen = PromptMask(Mask(["hf_0123456789"])), b"= hf_0123456789.", Screen(1, 40)
    shown = mask.feed(output[:cut]) + mask.feed(output[cut:]) + mask.feed(b"")
    screen.feed(shown)
    assert b"0" not in shown and screen.text()[0].rstrip() == "= ***."

import re
import time

from monkey.core.jobs.ids import Counter

NOON = time.mktime((2026, 12, 25, 12, 0, 0, 0, 0, -1))
DAY = 86400


def test_an_id_is_the_date_the_days_number_and_three_letters():
    counter = Counter(offset=7)
    ids = [counter.next_id("monkey", now) for now in (NOON, NOON, NOON + DAY)]
    assert [re.sub("-[a-z]{3}$", "", each) for each in ids] == [
        "monkey-26-12-25-1",
        "monkey-26-12-25-2",
        "monkey-26-12-26-1",
    ]


def test_letters_are_not_reused_while_unused_ones_remain():
    counter = Counter(offset=40_000)
    assert len({counter.next_id("monkey", NOON)[-3:] for _ in range(26**3)}) == 26**3


def test_a_clock_that_goes_back_reuses_no_number():
    counter = Counter(offset=0)
    counter.next_id("monkey", NOON)
    assert counter.next_id("monkey", NOON - DAY).startswith("monkey-26-12-25-2-")

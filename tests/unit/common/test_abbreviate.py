"""Values that differ never read the same."""

import itertools

from monkey.common.abbreviate import names_apart, numbers_apart


def test_numbers_get_the_digits_that_they_need():
    values = [0.0001234567, 0.0001234589, 1 / 3, 1234596.25, 1234597.0, 0.3, 0.1 + 0.2, "NaN", None]
    assert list(numbers_apart(values).values()) == [
        *("0.000123457", "0.000123459", "0.33333", "1234596", "1234597", "0.3", "0.30000000000000004", "NaN")
    ]


def test_long_names_keep_what_tells_them_apart():
    filler = "-and-so-on" * 6
    names = [filler.join(parts) for parts in itertools.product(("a", "b"), ("1", "12", ""), ("x", "y"))]
    short = names_apart([*names, "short"])
    assert len(set(short.values())) == len(names) + 1
    assert short["short"] == "short"
    assert max(map(len, short.values())) <= 52

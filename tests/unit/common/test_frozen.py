from dataclasses import field, replace

import pytest

from monkey.common.frozen import frozen


@pytest.mark.parametrize("slots", [False, True])
@pytest.mark.parametrize("made_before", [0, 200])
def test_a_value_is_made_alike_before_and_after_its_init_is_compiled(slots, made_before):
    def define():
        @frozen(slots=slots)
        class Point:
            x: int
            y: int = 2
            tags: list[str] = field(default_factory=list)

        for _ in range(made_before):
            Point(0)
        return Point

    point = define()
    assert point(1) == point(y=2, x=1) == replace(point(5), x=1) != point(1, 3)
    assert point(1).tags is not point(1).tags
    for listed, named in [((), {}), ((1,), {"x": 1}), ((1,), {"z": 1}), ((1, 2, [], 4), {})]:
        with pytest.raises(TypeError):
            define()(*listed, **named)

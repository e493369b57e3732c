import pytest

from monkey.cli.machines.remote import _place


@pytest.mark.parametrize(
    ("text", "is_there", "place"),
    [
        ("lab:models/", False, ("lab", "models/")),
        ("team/gpu:models/", True, ("team/gpu", "models/")),
        ("logs/12:30.txt", False, (None, "logs/12:30.txt")),
        ("./a:b", True, (None, "./a:b")),
        ("a/b/c:d", True, (None, "a/b/c:d")),
    ],
)
def test_cp_tells_machines_from_paths(text, is_there, place):
    assert _place(text, is_there=is_there) == place

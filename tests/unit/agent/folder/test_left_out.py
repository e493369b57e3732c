import pytest

from monkey.agent.folder.left_out import explain
from monkey.agent.site.order import Order

LEFT_OUT = {"data": "data", "ckpt": "output", "p/_C.cpython-311-x86_64-linux-gnu.so": "build", "sa.json": "key"}


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("FileNotFoundError: [Errno 2] No such file or directory: '../data/a b.csv'", "--data ../data "),
        ("ls: cannot access '../data/*': No such file or directory", "--data ../data "),
        ("OSError: ROOT/ckpt/sam.pth not found.", "is an input, add --include ../ckpt/sam.pth"),
        ("ModuleNotFoundError: No module named 'p._C'", "build it in the command"),
        ("ImportError: cannot import name '_C' from partially initialized module 'p' (x)", "build it in"),
        ("File ../sa.json was not found.", "--secret"),
        ("FileNotFoundError: No such file or directory: '../other/a.csv'", None),
        ("ModuleNotFoundError: No module named 'torch'", None),
        ("loaded ../data/a.csv", None),
    ],
)
def test_a_failure_is_traced_to_what_was_left_out(tmp_path, line, advice):
    (tmp_path / "data").mkdir()
    (tmp_path / "src").mkdir()
    order = Order("l", "j", 1, [], "", workdir="src", left_out=LEFT_OUT)
    found = explain(order, str(tmp_path), "earlier\n" + line.replace("ROOT", str(tmp_path)))
    assert advice in found if advice else found is None

import io
import json
import stat

import pytest

from monkey.agent import parcel

FILE, FOLDER, LINK = stat.S_IFREG | 0o644, stat.S_IFDIR | 0o755, stat.S_IFLNK | 0o777


def stream(*entries):
    heads = [{"names": names, "mode": mode, "size": 0, "mtime": 0, "target": target} for names, mode, target in entries]
    return io.BytesIO("".join(f"{json.dumps(head)}\n" for head in [*heads, None]).encode())


@pytest.mark.parametrize(
    "entries",
    [
        [(["..", "x"], FILE, None)],
        [(["../x"], FILE, None)],
        [([".."], FOLDER, None), (["..", "x"], FILE, None)],
        [(["up"], LINK, ".."), (["up", "x"], FILE, None)],
        [(["up"], LINK, ".."), (["up"], FOLDER, None), (["up", "x"], FILE, None)],
        [(["up"], FOLDER, None), (["up"], LINK, ".."), (["up", "x"], FILE, None)],
    ],
)
def test_nothing_is_written_outside_the_destination(tmp_path, entries):
    with pytest.raises((ValueError, OSError)):
        parcel.unpack(stream(*entries), str(tmp_path / "in"), into=True)
    assert not (tmp_path / "x").exists()


def test_a_copy_that_is_cut_short_leaves_the_old_file(tmp_path):
    (tmp_path / "new").write_text("new content")
    (tmp_path / "old").write_text("old")
    parcel.pack([str(tmp_path / "new")], packed := io.BytesIO())
    with pytest.raises(ValueError, match="cut short"):
        parcel.unpack(io.BytesIO(packed.getvalue()[:-8]), str(tmp_path / "old"), into=False)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"new": "new content", "old": "old"}

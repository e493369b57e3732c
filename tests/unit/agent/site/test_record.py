import io
import os
from concurrent.futures import ThreadPoolExecutor

from monkey.agent.filesystems import netfs
from monkey.agent.site.record import Record


def test_of_many_claims_one_wins(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        (winner,) = filter(None, pool.map(lambda n: Record.claim(f"{tmp_path}/r", n=n), range(16)))
    assert Record(winner.path).facts == winner.facts and os.listdir(tmp_path) == ["r"]


def test_the_ending_fits_in_the_room_reserved_for_it(tmp_path):
    record = Record.claim(f"{tmp_path}/r")
    size = os.path.getsize(record.path)
    while record.has_room_for_chatter():
        record.add(stage="x" * 300)
    record.add(ending={"detail": "é" * 1000}, durable=True)
    assert os.path.getsize(record.path) == size and Record(record.path).facts == record.facts


def test_a_line_cut_short_spoils_no_other(tmp_path):
    record = Record.claim(f"{tmp_path}/r", a=1)
    record.add(a=2, b=2)
    (tmp_path / "r").write_bytes((tmp_path / "r").read_bytes().replace(b'"b": 2}', bytes(7)))
    Record(record.path).add(c=3)
    assert Record(record.path).facts == {"v": 1, "a": 1, "c": 3}


def test_a_line_that_lost_its_start_spoils_no_other(tmp_path):
    Record.claim(f"{tmp_path}/r", a=1).add(b=2)
    (tmp_path / "r").write_bytes((tmp_path / "r").read_bytes().replace(b'\n{"b"', bytes(5)))
    assert Record(f"{tmp_path}/r").facts == {"v": 1, "a": 1}


def test_a_read_that_the_writer_overtakes_misses_no_line(tmp_path, monkeypatch):
    record = Record.claim(f"{tmp_path}/r", runner=1)
    record.add(ending=2)
    record.add(done=True)
    whole = (tmp_path / "r").read_bytes()
    reads = iter([whole.replace(b'\n{"end', bytes(6)), whole])
    monkeypatch.setattr(netfs, "open_existing", lambda path: io.BytesIO(next(reads)))
    assert Record(record.path).facts == record.facts

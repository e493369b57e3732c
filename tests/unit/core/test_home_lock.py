import contextlib
import socket

import pytest

from monkey.agent import files
from monkey.agent.filesystems import netfs
from monkey.common.errors import MonkeyError
from monkey.common.home import Home
from monkey.core import home_lock


def test_another_hosts_home_is_refused_only_on_a_shared_disk(tmp_path, monkeypatch):
    home = Home(str(tmp_path))
    files.write_json(home.core_record, {"host": "elsewhere"})
    monkeypatch.setattr(home_lock, "is_on_network", lambda _: True)
    with contextlib.ExitStack() as held:
        with pytest.raises(MonkeyError, match="lives on elsewhere"):
            home_lock.occupy(home, held)
        monkeypatch.setattr(home_lock, "is_on_network", lambda _: False)
        home_lock.occupy(home, held)
        assert files.read_json(home.core_record)["host"] != "elsewhere"


def test_a_shared_home_passes_to_another_host_after_a_clean_stop_and_no_sooner(tmp_path, monkeypatch):
    home = Home(str(tmp_path))
    monkeypatch.setattr(home_lock, "is_on_network", lambda _: True)
    monkeypatch.setattr(files, "take_lock", lambda *_, **__: None)  # as where `flock` is local to each

    def occupy(host, held):
        monkeypatch.setattr(socket, "gethostname", lambda: host)
        home_lock.occupy(home, held)

    with contextlib.ExitStack() as first:
        occupy("login1", first)
        monkeypatch.setattr(netfs, "refresh", lambda _: False)  # It looked just before the first had claimed.
        with contextlib.ExitStack() as second, pytest.raises(MonkeyError, match="lives on login1"):
            occupy("login2", second)
        assert files.read_json(home.core_record)["host"] == "login1"
    with contextlib.ExitStack() as second:
        occupy("login2", second)
        assert files.read_json(home.core_record)["host"] == "login2"

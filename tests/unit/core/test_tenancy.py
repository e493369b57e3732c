import contextlib

import pytest

from monkey._errors import MonkeyError
from monkey._home import Home
from monkey.agent import files
from monkey.core import tenancy


def test_another_hosts_home_is_refused_only_on_a_shared_disk(tmp_path, monkeypatch):
    home = Home(str(tmp_path))
    files.write_json(home.core_record, {"host": "elsewhere"})
    monkeypatch.setattr(tenancy, "is_on_network", lambda _: True)
    with contextlib.ExitStack() as held:
        with pytest.raises(MonkeyError, match="lives on elsewhere"):
            tenancy.occupy(home, held)
        monkeypatch.setattr(tenancy, "is_on_network", lambda _: False)
        tenancy.occupy(home, held)
        assert files.read_json(home.core_record)["host"] != "elsewhere"

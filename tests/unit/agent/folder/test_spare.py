import contextlib
import os
from pathlib import Path

import pytest

from monkey.agent.folder.spare import Spare
from monkey.agent.folder.workspace import Workspace
from monkey.agent.site.layout import Site
from monkey.agent.site.member import Member
from monkey.agent.site.order import Order
from monkey.agent.site.record import Record
from monkey.agent.storage.listing import list_folder
from monkey.agent.storage.snapshot import take_snapshot


@pytest.mark.parametrize(("edit", "next_code", "is_reused"), [(None, "A", True), ("B", "A", False), (None, "B", False)])
def test_only_an_untouched_folder_of_the_same_code_is_reused(tmp_path, edit, next_code, is_reused):
    site, spare, source = Site(f"{tmp_path}/site"), Spare(), tmp_path / "source"
    site.create()
    source.mkdir()

    def prepared(job, text):
        (source / "script").write_text(text)
        with site.store.writer() as writer:
            code = take_snapshot(writer, str(source), list_folder(str(source)), {}).ref
        record = Record.claim(f"{tmp_path}/{job}", attempt=1, rank=0, token=job)
        workspace = Workspace(Member(site.launch(f"{job}.1"), Order(f"{job}.1", job, 1, ["true"], code), record))
        workspace.prepare(contextlib.ExitStack(), spare)
        return workspace, Path(workspace.root, "script")

    first, script = prepared("first", "A")
    if edit:
        script.write_text(edit)
    with script.open() as held:  # or its inode's number could be given out again
        first.inspect()
        first.clear_away(spare)
        _, script = prepared("second", next_code)
        assert script.read_text() == next_code
        assert os.path.samestat(script.stat(), os.fstat(held.fileno())) == is_reused

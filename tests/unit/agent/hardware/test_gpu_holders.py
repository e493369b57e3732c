import getpass
import os

import pytest

from monkey.agent.hardware import gpus

XORG, SHELL = ("G", "/usr/lib/xorg/Xorg", 1900), ("G", "/usr/bin/gnome-shell", 700)
REMOTE = ("C+G", "/usr/libexec/gnome-remote-desktop-daemon", 260)
BROWSER = ("C+G", "/opt/google/chrome/chrome --type=gpu-process --gpu-preferences=a,b", 400)


@pytest.fixture
def holder(tmp_path, monkeypatch):
    """Who is said to hold a GPU of 12G with these processes, each a type, a command and MiB."""
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")

    def holder(*processes, unseen=0, display="Disabled"):
        pid, used = os.getpid(), unseen + sum(memory for *_, memory in processes)
        listed = "".join(
            f"<process_info><pid>{pid}</pid><type>{kind}</type><process_name>{name}</process_name>"
            f"<used_memory>{memory} MiB</used_memory></process_info>"
            for kind, name, memory in processes
        )
        gpu = f"<uuid>A</uuid><display_active>{display}</display_active><processes>{listed}</processes>"
        apps = "\n".join(f"{pid}, A, {memory}, {name}" for kind, name, memory in processes if "C" in kind)
        (tmp_path / "nvidia-smi").write_text(
            f"#!/bin/sh\ncase $1 in -q) echo '<nvidia_smi_log><gpu>{gpu}</gpu></nvidia_smi_log>';;\n"
            f"--query-gpu=*) echo '0, A, 12288, {used}, RTX';; *) echo '{apps}';; esac\n"
        )
        (tmp_path / "nvidia-smi").chmod(0o755)
        (found,) = gpus.installed()
        assert found["busy"] == bool(found["holder"])
        return found["holder"].replace(str(pid), "N").replace(getpass.getuser(), "me")

    return holder


def test_a_desktop_holds_no_gpu(holder):
    assert not holder(XORG, SHELL)
    assert not holder(XORG, SHELL, REMOTE, BROWSER)
    assert not holder(unseen=2500, display="Enabled")


def test_work_beside_a_desktop_does_and_is_named(holder):
    assert holder(XORG, REMOTE, ("C", "/opt/conda/bin/python3", 300)) == "me's python3 (pid N)"
    assert holder(("C", "ollama", 200), ("C", "./solver", 5000)) == "me's solver (pid N) and 1 more"
    assert holder(("C+G", "python", 500)) == "me's python (pid N)"
    assert holder(XORG, ("G", "blender", 6000)) == "me's blender (pid N)"
    assert holder(("C", "[Not Found]", 500)) == "process (pid N)"
    assert "cannot be seen" in holder(unseen=2500)

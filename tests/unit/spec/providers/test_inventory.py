import textwrap

import pytest

from monkey.common.errors import UsageError
from monkey.spec.providers.inventory import load_inventory

INI = """
    # the lab
    head ansible_connection=local
    [a100]
    gpu[08:10] ansible_user=me  # a comment
    [old]
    box-[a:b]:2222 ansible_python_interpreter=/opt/py/bin/python
    far ansible_host=10.0.0.5 ansible_ssh_common_args='-o "ProxyJump gate"'
    [gpu:children]
    a100
    old
    [gpu:vars]
    ansible_user = "lab"
    [old:vars]
    ansible_user=guest
    [all:vars]
    ansible_user=root
    ansible_python_interpreter=auto_silent
"""
YAML = """
    all:
      vars: {ansible_user: root, ansible_python_interpreter: auto_silent, packages: [a, b]}
      hosts:
        head: {ansible_connection: local}
      children:
        gpu:
          vars:
            ansible_user: lab
            ansible_become_password: !vault |
              $ANSIBLE_VAULT;1.1;AES256
          children:
            a100:
              hosts:
                gpu[08:10]: {ansible_user: me}
            old:
              vars: {ansible_user: guest}
              hosts:
                box-[a:b]:2222:
                  ansible_python_interpreter: /opt/py/bin/python
                far: {ansible_host: 10.0.0.5, ansible_ssh_common_args: -o "ProxyJump gate"}
"""
HOSTS = {
    **{name: {"ssh_options": ["-l", "me"]} for name in ("gpu08", "gpu09", "gpu10")},
    **{f"box-{each}": {"python": "/opt/py/bin/python", "ssh_options": ["-l", "guest", "-p", "2222"]} for each in "ab"},
    "far": {"address": "10.0.0.5", "ssh_options": ["-l", "guest", "-o", "ProxyJump gate"]},
}


@pytest.fixture
def load(tmp_path):
    def read(text, group=None, name="hosts", encoding="utf-8", newline="\n"):
        (tmp_path / name).write_text(textwrap.dedent(text), encoding, newline=newline)
        return load_inventory(str(tmp_path / name), group)

    return read


@pytest.mark.parametrize("text", [INI, YAML], ids=["ini", "yaml"])
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_both_formats_mean_the_same(load, text, encoding, newline):
    assert list(load(text, encoding=encoding, newline=newline).items()) == list(HOSTS.items())
    assert list(load(text, "gpu")) == list(HOSTS)
    assert list(load(text, "old")) == ["box-a", "box-b", "far"]


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("n[9:11]", "n9 n10 n11"),
        ("n[001:005:2].lab", "n001.lab n003.lab n005.lab"),
        ("r[1:2]n[a:b]", "r1na r1nb r2na r2nb"),
        ("[1:2]x", "1x 2x"),
        ("fe80::1", "fe80::1"),
        ("[fe80::1]:22", "fe80::1"),
    ],
)
def test_ranges_and_addresses(load, pattern, names):
    assert list(load(f"[gpu]\n{pattern}")) == names.split()


def test_variables_beside_the_file_and_plain_templates(load, tmp_path):
    (tmp_path / "group_vars/gpu").mkdir(parents=True)
    (tmp_path / "group_vars/gpu/main.yml").write_text("ansible_host: '{{ inventory_hostname }}.lab'\nansible_port: 1")
    (tmp_path / "group_vars/gpu/vault.yml").write_text("$ANSIBLE_VAULT;1.1;AES256\n6231\n")
    (tmp_path / "host_vars").mkdir()
    (tmp_path / "host_vars/b.yml").write_text("ansible_port: 2\nansible_ssh_private_key_file: keys/b")
    assert load("[gpu]\na\nb") == {
        "a": {"address": "a.lab", "ssh_options": ["-p", "1"]},
        "b": {"address": "b.lab", "ssh_options": ["-p", "2", "-i", f"{tmp_path}/keys/b"]},
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[gpu]\ngpu[4:1]", ":2: the range"),
        ("gpu[1:999999999]", ":1: the range"),
        ("gpu[1-4]", ":1: 'gpu[1-4]' is not a host"),
        ("-oProxyCommand", ":1: '-oProxyCommand' is not a host"),
        ("a ansible_host=-v", ":1: '-v' is not an address"),
        ("a\nb c", ":2: a variable is written name=value"),
        ("a x='", ":1: this line has an unclosed quote"),
        ("a\n[gpu", ":2: this is not a section"),
        ("[gpu:var]", ":1: a section cannot be `:var`"),
        ("[gpu]\na\n[gpus:vars]", ":3: there is no group 'gpus'"),
        ("[gpu:children]\ngpu01", ":2: there is no group 'gpu01'"),
        ("[a:children]\nb\n[b:children]\na", ":4: group 'a' is in a loop"),
        ("a ansible_port=70000", ":1: '70000' is not a port"),
        ("a ansible_user=\"{{ lookup('env', 'USER') }}\"", ":1: only Ansible can"),
        ("a ansible_user={{ansible_user}}", ":1: only Ansible can"),
        ("all:\n  host:\n    a:", ":2: unknown key `host`"),
        ("all:\n  hosts: [a, b]", ":2: `hosts` must hold `key: value` pairs"),
        ("#!/bin/sh", ":1: this is a script"),
        ("", ": group 'all' has no host"),
    ],
)
def test_a_mistake_is_told_with_its_line(load, tmp_path, text, message):
    with pytest.raises(UsageError) as caught:
        load(text)
    assert str(caught.value).startswith(f"{tmp_path}/hosts{message}")


def test_a_missing_group_or_file(load, tmp_path):
    with pytest.raises(UsageError, match="did you mean `gpu`"):
        load(INI, "gpus")
    with pytest.raises(UsageError, match="cannot read the inventory"):
        load_inventory(str(tmp_path / "absent"))

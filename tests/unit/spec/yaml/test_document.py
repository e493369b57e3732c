import json

import pytest

from monkey.common.errors import UsageError
from monkey.spec.sweeps.points_file import load_points
from monkey.spec.yaml import document
from monkey.spec.yaml.document import load_document

TEXT = "---\nname: café\nsetup: |\n  one\n  two\n"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
MERGE_BOMB = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n}, ' * 9}]}}\n" for n in range(12))


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(content):
        (tmp_path / "f.yml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_document("f.yml").plain()

    return load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_files_as_editors_save_them(load, encoding, newline):
    assert load(TEXT.replace("\n", newline).encode(encoding)) == {"name": "café", "setup": "one\ntwo\n"}


@pytest.mark.parametrize("content", ["", "---\n", "# nothing\n", "---\n...\n"])
def test_empty_files(load, content):
    assert load(content) == {}


def test_a_closing_separator_is_no_second_document(load):
    assert load("---\na: 1\n---\n") == {"a": 1}


def test_own_keys_beat_merged_ones_and_earlier_merges_beat_later(load):
    assert load("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}")["c"] == {"x": 3, "y": 1, "z": 2}


def test_plain_values_fit_json(load):
    values = load("[1, -2.5, 1e-3, true, no, '1', 0123, 2024-01-02, .inf, 1e999]")
    assert values == [1, -2.5, 0.001, True, "no", "1", "0123", "2024-01-02", ".inf", "1e999"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a: 1\nb: 2\na: 3\n", "f.yml:3: `a` is given twice, first on line 1"),
        ("a: 1\n---\nb: 2\n", "f.yml:3: a second YAML document"),
        ("a:\n\tb: 2\n", "f.yml:2: YAML does not allow a tab"),
        ("a: 1\nb: café\n".encode("cp1252"), "f.yml:2: this is not UTF-8"),
        ("a: 1\nb: [1, 2\nc: 3\n", "f.yml:3: not valid YAML .* from line 2"),
        ("a: 1\nb:2\nc: 3\n", "f.yml:2: this line is not a `key: value` pair"),
        ("a: 1\nb:\xa02\nc:\n  d: 3\n", "f.yml:2: .* no-break space"),
        ("```yaml\na: 1\n```\n", "f.yml:1: ``` is Markdown"),
        ("a: [*.pyc]\n", r"f.yml:1: .* starts with \* in quotes"),
        ("a:\n  - !keep\n", "f.yml:2: .* starts with ! in quotes"),
        ('a: "\\0"\n', "f.yml:1: .* not a character"),
        ('a: "\\ude00\\ud83d"\n', "f.yml:1: .* not a character"),
        ('a: "\\UFFFFFFFF"\n', "f.yml:1: .* escape"),
        ("%YAML 1.9\n---\na: 1\n", "f.yml:.*directive"),
        ("[a]: 1\n", "f.yml:1: a key takes one value"),
        ("a: &a [*a]\n", "alias holds itself"),
        pytest.param("[" * 100_000, "nest over 40 deep", id="deep"),
        pytest.param("#" * 2**20 + "\n", "over 1 MiB", id="large"),
        pytest.param(BOMB, "expands to over", id="aliases"),
        pytest.param(MERGE_BOMB, "expands to over", id="merges"),
    ],
)
def test_broken_files(load, content, message):
    with pytest.raises(UsageError, match=message):
        load(content)


@pytest.mark.parametrize(
    "content",
    ["a: [" + "1," * 400_000 + "1]", "- 1\n" * 200_000, json.dumps([{"a": "😀"}] * 40_000)],
    ids=["flow", "block", "json"],
)
def test_too_many_values_are_refused_before_the_slow_parser_sees_them(load, monkeypatch, content):
    monkeypatch.delattr(document, "_compose")
    with pytest.raises(UsageError, match="over 100,000 values"):
        load(content)


def test_commas_in_text_are_no_values(load):
    assert load(f"a: |\n  [{'1,' * 100_001}]") == {"a": f"[{'1,' * 100_001}]"}


def test_points_as_json_dump_writes_them(tmp_path):
    (path := tmp_path / "points.json").write_text(json.dumps([{"prompt": "é 😀", "stop": ["🐒"]}], indent="\t"))
    assert load_points(str(path)) == [{"prompt": "é 😀", "stop": "[🐒]"}]


def test_unreadable_files(tmp_path):
    for path in (tmp_path, tmp_path / "missing.yml"):
        with pytest.raises(UsageError, match="cannot read it"):
            load_document(str(path))

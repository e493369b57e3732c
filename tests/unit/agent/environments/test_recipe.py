import pytest

from monkey.agent.environments.recipe import Code, Recipe, named_in
from monkey.agent.site.order import Unprepared
from monkey.agent.storage.manifest import EMPTY, FILE, FOLDER, LINK, Entry
from monkey.agent.storage.store import Store

PROJECT = dict.fromkeys(["train.py", "pyproject.toml", "base.txt", "lib/setup.py", "lib/code.py", "w/a.whl"], "")


def put(writer, digest, path, entry):
    """A snapshot with `entry` at `path`."""
    name, _, rest = path.partition("/")
    tree = writer.tree(digest)
    if rest:
        below = tree.get(name)
        entry = put(writer, below.ref if below and below.kind == FOLDER else EMPTY, rest, entry)
    return writer.add_tree({**tree, name: entry})


@pytest.fixture
def code(tmp_path):
    """A snapshot of PROJECT with more files or links."""

    def snapshot(more):
        store, digest = Store(str(tmp_path / "store")), EMPTY
        with store.writer() as writer:
            for path, content in {**PROJECT, **more}.items():
                data = content.encode() if isinstance(content, str) else content
                entry = data if isinstance(data, Entry) else Entry(FILE, writer.add_bytes(data), len(data), 0o644)
                digest = put(writer, digest, path, entry).ref
            writer.keep_only(digest)
        return Code(store, digest, "/home/me/project")

    return snapshot


@pytest.mark.parametrize(
    ("file", "text", "counted"),
    [
        ("r.txt", "numpy  # ./train.py\n--index-url https://example.org/w\n", []),
        ("r.txt", "-r base.txt\n-r r.txt", ["base.txt"]),
        ("r.txt", b"\xef\xbb\xbf--requirement=base.txt\r\n", ["base.txt"]),
        ("r.txt", "-c base.txt\r\n".encode("utf-16"), ["base.txt"]),
        ("lib/r.txt", "-r ../base.txt\n-f ../w", ["base.txt", "w"]),
        ("r.txt", "-e .[dev]\n-e ./lib", ["pyproject.toml", "lib/setup.py"]),
        ("r.txt", "./lib\nw/a.whl", ["lib", "w/a.whl"]),
        (
            "lib/env.yml",
            'dependencies:\n  - pip:\n    - "-e ."\n    - -r file:../base.txt',
            ["lib/setup.py", "base.txt"],
        ),
        (
            "uv.lock",
            'source = { editable = "lib" }\n{ path = "w/a.whl" }',
            ["pyproject.toml", "lib/setup.py", "w/a.whl"],
        ),
        ("pyproject.toml", 'dependencies = {file = ["base.txt"]}', ["base.txt"]),
    ],
)
def test_only_what_decides_the_dependencies_counts(code, file, text, counted):
    assert set(Recipe(code({file: text}), file).inputs) == {file, *counted}


def test_a_link_counts_as_what_it_leads_to(code):
    files = {"r.txt": "-r link.txt", "link.txt": Entry(LINK, "base.txt")}
    assert Recipe(code(files), "r.txt").inputs != Recipe(code({**files, "base.txt": "six"}), "r.txt").inputs


def test_the_project_itself_is_installed_as_editable(code):
    assert Recipe(code({"r.txt": "six\r\n.[gpu]\r\n"}), "r.txt").rewritten == {"r.txt": "six\n-e .[gpu]\n"}


def test_a_file_that_was_not_sent_is_named(code):
    with pytest.raises(Unprepared, match=r"r\.txt is not in the job's code"):
        Recipe(code({}), "r.txt")


@pytest.mark.parametrize(
    ("dockerfile", "counted"),
    [
        ("COPY --chown=1 base.txt \\\n  lib /app/", {"base.txt", "lib"}),
        ('add ["base.txt", "/"]\nCOPY --from=other train.py /', {"base.txt"}),
        ("COPY bas*.txt /", {"base.txt"}),
        ("COPY $WHAT /", {"."}),
        ("ADD https://example.com/w.pt /\nRUN --mount=type=cache,target=/c true", set()),
        ("RUN --mount=type=bind,source=base.txt,target=/b true", {"base.txt"}),
        ("RUN --mount=target=/src true", {"."}),
    ],
)
def test_what_a_dockerfile_copies_counts(code, dockerfile, counted):
    recipe = Recipe(code({}), None)
    recipe.add_copied(dockerfile)
    assert set(recipe.inputs) == counted


def test_files_that_setup_names_count_and_folders_do_not(code):
    assert set(named_in(code({}), ["cd lib && pip install -e . -r 'base.txt'"])) == {"base.txt"}


def test_a_folder_that_setup_copies_into_the_environment_counts(code):
    assert set(named_in(code({}), ["pip install -q '.[dev]' numpy", "python -m pip install ./lib"])) == {".", "./lib"}


def test_a_sibling_counts_as_a_folder_of_the_project_would(code):
    project, sibling = code({"r.txt": "-e /home/me/a\n../b\n-e /opt/c"}), code({}).snapshots["."]
    both = Code(project.store, project.snapshots["."], project.origin, {"/home/me/a": sibling, "/home/me/b": sibling})
    recipe = Recipe(both, "r.txt")
    assert set(recipe.inputs) == {"r.txt", "../a/pyproject.toml", "../b"}
    assert recipe.rewritten == {"r.txt": "-e ./../a\n../b\n-e /opt/c"}


def test_the_sources_of_an_extension_count(code):
    files = {"r.txt": "-e lib/", "lib/setup.py": "setup(ext_modules=[])", "lib/fast/op.cu": ""}
    assert set(Recipe(code(files), "r.txt").inputs) == {"r.txt", "lib/setup.py", "lib/fast/op.cu"}

import pytest

from monkey.spec.job.paths import check_overlaps, code_path, project_path


@pytest.mark.parametrize(("text", "path"), [("./output/", "output"), ("a//b/../c", "a/c"), ("..data", "..data")])
def test_paths_are_normalised(text, path):
    assert project_path(text) == path


@pytest.mark.parametrize("text", ["/data", "//data", "~/data", "..", "../data", "a/../../b"])
def test_paths_stay_inside(text):
    with pytest.raises(ValueError, match="inside the project"):
        project_path(text)


@pytest.mark.parametrize("text", ["", ".", "./", "a/.."])
def test_only_code_may_be_the_whole_project(text):
    assert code_path(text) == "."
    with pytest.raises(ValueError, match="whole project"):
        project_path(text)


@pytest.mark.parametrize(
    ("data", "persist"), [(["a", "a"], []), (["a/b", "a"], []), (["a/b"], ["a"]), (["a"], ["a/b"])]
)
def test_overlaps(data, persist):
    with pytest.raises(ValueError, match="overlaps"):
        check_overlaps(data, persist)


def test_a_shared_prefix_and_nested_persist_paths_are_fine():
    assert check_overlaps(["data", "data2"], ["data-out", "data-out/best"]) is None

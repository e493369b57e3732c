import pytest

from monkey.common.errors import UsageError
from monkey.spec.sweeps.template import with_resume_place


@pytest.mark.parametrize(
    "marked",
    [
        "python train.py {resume}",
        "cd src && python train.py --note 'a; b' {resume} | tee log",
        "conda activate ml; python train.py > log 2>&1 {resume} ; echo done",
        "python train.py --seed ${SEED} {resume}",
    ],
)
def test_the_words_follow_the_trainer_in_a_shell_line(marked):
    line = marked.replace(" {resume}", "")
    assert with_resume_place([line])[0].split() == marked.split()
    assert with_resume_place(["bash", "-c", line])[2].split() == marked.split()


@pytest.mark.parametrize(
    "line", ["python a.py && python b.py", "for s in 1 2; do python a.py; done", "python a.py # x"]
)
def test_a_line_with_no_one_place_is_refused(line):
    with pytest.raises(UsageError, match="where the words"):
        with_resume_place([line])
    assert with_resume_place([marked := line.replace("a.py", "a.py {resume}")]) == [marked]

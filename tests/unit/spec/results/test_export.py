"""Tables and figures as a paper gets them."""

import csv
import io
import shutil
import subprocess

import pytest

from monkey.common.errors import UsageError
from monkey.spec.results import export, figure
from monkey.spec.results.query import parse_goal
from monkey.spec.sweeps.plan import Goal

ODD = ["[a]_b & 5% #1 $x^2$", "*{\\input{no}} ~<|>\"`--''", "=1+1\nλ é 模型 « ¬", "_x"]


def table_of(*rows, name="val_loss", maximize=False):
    groups = [
        {
            "params": {"m_1": text},
            "n": 3,
            "jobs": ["j"],
            "metrics": {name: {"mean": mean, "std": std}},
            "counts": {name: 3},
            "marks": {name: ["once", "earlier"]} if text == "_x" else {},
            "left_out": {},
            "code": ["abc"],
        }
        for text, mean, std in rows
    ]
    shown = {"params": ["m_1"], "metrics": [name], "maximize": {name: maximize}, "mixed_code": False}
    return {"jobs": [], "groups": groups, "goal": None, "notes": ["a\n\\b"], **shown}


@pytest.mark.parametrize(
    ("mean", "std", "text"),
    [
        (0.881234, 0.01234, "0.881 ± 0.012"),
        (88.1234, 1.26, "88.1 ± 1.3"),
        (15234.5, 321.4, "15234 ± 321"),
        (0.881234, None, "0.8812"),
        (0.5, 1e-17, "0.500000 ± 0.000000"),
        (1.234e-9, 2e-10, "1.23e-09 ± 2.00e-10"),
    ],
)
def test_digits_suit_the_spread(mean, std, text):
    assert f" {text} |" in export.as_markdown(table_of(("a", mean, std)))


def test_the_best_is_bold_in_its_own_direction():
    rows = [("a", 0.2, 0.01), ("b", 0.9, 0.01), ("c", 0.20001, 0.01), ("d", None, None)]
    for maximize, expected in [(False, [True, False, True, False]), (True, [False, True, False, False])]:
        table = table_of(*rows, maximize=maximize)
        assert ["**" in line for line in export.as_markdown(table).splitlines()[2:]] == expected
        assert ["\\textbf" in line for line in export.as_latex(table).splitlines()[5:9]] == expected


def test_text_stays_text_in_markdown_and_csv():
    table = table_of(*((text, 1, 0.1) for text in ODD))
    lines = export.as_markdown(table).splitlines()
    assert [line.replace("\\|", "").count("|") for line in lines[:6]] == [4] * 6
    assert "\\[a\\]\\_b \\& 5% #1 \\$x^2\\$" in lines[2]
    assert [row["m_1"] for row in csv.DictReader(io.StringIO(export.as_csv(table)))] == [*ODD[:2], f"'{ODD[2]}", "_x"]


def test_greek_letters_are_set_as_mathematics():
    assert r"$\Delta$$\lambda$$\Omega$" in export.as_latex(table_of(("ΔλΩ", 1, 0.1)))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles(tmp_path):
    letters = "".join(map(chr, range(0x20, 0x400)))
    body = export.as_latex(table_of(*((text, -1e-9, 1e-10) for text in [*ODD, letters]), name="f1_%"))
    (tmp_path / "t.tex").write_text(
        f"\\documentclass{{article}}\\usepackage{{booktabs}}\\begin{{document}}\n{body}\\end{{document}}\n"
    )
    done = subprocess.run(["pdflatex", "-halt-on-error", "t.tex"], cwd=tmp_path, input=b"", capture_output=True)
    assert done.returncode == 0, done.stdout.decode(errors="replace")[-2000:]


def test_a_figures_text_stays_text():
    line = {"colour": None, "is_mean": True, "params": {}, "jobs": ["a", "b"], "steps": [0, 1, 2], "n": [2, 2, 1]}
    lines = [{**line, "label": text, "mean": [1, 20, 300], "std": [0.1, 1, None]} for text in ODD]
    bands = {"metric": "$\\nope$", "unit": "step", "lines": lines, "notes": []}
    drawn = figure.draw(bands, "svg", log=True).decode()
    for text in ("[a]_b &amp; 5% #1 $x^2$ (n=2)", "_x (n=2)", "$\\nope$ (mean ± s.d.)", "100"):
        assert f">{text}</text>" in drawn
    assert b"/Type3" not in figure.draw(bands, "pdf")


def test_a_goal_may_name_the_best_value():
    assert parse_goal("max(val/acc(B))", maximize=True) == Goal("val/acc(B)", True, best=True)
    assert parse_goal("min_loss", maximize=False) == Goal("min_loss", False)
    with pytest.raises(UsageError, match=r"--maximize 'max\(loss\)' or --minimize 'min\(loss\)'"):
        parse_goal("max(loss)", maximize=False)

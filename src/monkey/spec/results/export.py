"""A table as text: for a terminal, or as CSV, Markdown or LaTeX. Users' text stays text in each."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence

from monkey.common.tables import printable
from monkey.spec.results.flat import flat_columns
from monkey.spec.results.sheet import Cell, sheet_of
from monkey.spec.views.results import TableView

_LATEX = {
    **{each: f"\\{each}" for each in "&%$#_{}"},
    **{each: f"{{{each}}}" for each in "[]*"},  # After a row's end, they would be read as part of that.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "§": r"\S{}",
    "¶": r"\P{}",
    "…": r"\dots{}",
}
_GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi mathit{o} pi rho varsigma sigma tau"
)
_LATEX |= {chr(0x3B1 + n): f"$\\{name}$" for n, name in enumerate(f"{_GREEK} upsilon phi chi psi omega".split())}
_CAPITALS = "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
_LATEX |= {letter: f"$\\{name}$" for letter, name in zip("ΓΔΘΛΞΠΣΦΨΩ", _CAPITALS.split(), strict=True)}
_NOT_IN_LATEX = "«»ÐðÞþ"  # Of Latin-1's letters, the default fonts lack only these.


def csv_text(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    sink = io.StringIO()
    csv.writer(sink).writerows(map(_as_text, row) for row in [header, *rows])
    return sink.getvalue()


def _as_text(cell: object) -> object:
    """A spreadsheet runs what starts like a formula; a leading apostrophe keeps it text."""
    looks_like_formula = isinstance(cell, str) and (cell.lstrip()[:1] in tuple("=+-@") or cell[:1] in ("\t", "\r"))
    if looks_like_formula and not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|-Infinity", str(cell)):
        return f"'{cell}"
    return cell


def as_csv(table: TableView) -> str:
    columns = flat_columns(table)
    return csv_text(list(columns), zip(*columns.values(), strict=True))


def as_markdown(table: TableView) -> str:
    sheet = sheet_of(table, for_paper=True)

    def text(cell: Cell) -> str:
        body = _markdown(cell.text) + (f" ± {cell.deviation}" if cell.deviation else "")
        return (f"**{body}**" if cell.is_best else body) + _markdown(cell.suffix)

    rows = [[_markdown(column.heading), *map(text, column.cells)] for column in sheet.columns]
    for cells, column in zip(rows, sheet.columns, strict=True):
        width = max(3, *map(len, cells))
        cells[:] = [each.rjust(width) if column.is_numeric else each.ljust(width) for each in cells]
        cells.insert(1, "-" * (width - 1) + (":" if column.is_numeric else "-"))
    lines = [f"| {' | '.join(row)} |" for row in zip(*rows, strict=True)]
    return "\n".join([*lines, *(f"\n{_markdown(note)}" for note in sheet.footnotes)]) + "\n"


def _markdown(text: str) -> str:
    """An underscore within a word starts no emphasis, and is left as it is."""
    return re.sub(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))


def as_latex(table: TableView) -> str:
    """A `tabular` that needs only booktabs. The table's notes follow it as comments."""
    sheet = sheet_of(table, for_paper=True)

    def text(cell: Cell, is_numeric: bool) -> str:
        if not (is_numeric and math.isfinite(cell.value)):
            body = "--" if cell.text == "-" else _latex(cell.text)
        else:
            body = _latex_number(cell.text) + (f" $\\pm$ {_latex_number(cell.deviation)}" if cell.deviation else "")
        return (f"\\textbf{{{body}}}" if cell.is_best else body) + _latex(cell.suffix)

    columns = [[_latex(each.heading), *(text(cell, each.is_numeric) for cell in each.cells)] for each in sheet.columns]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    header, *rows = [" & ".join(row) + r" \\" for row in zip(*padded, strict=True)]
    lines = [
        r"% Needs \usepackage{booktabs}.",
        f"\\begin{{tabular}}{{{''.join('r' if column.is_numeric else 'l' for column in sheet.columns)}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}",
        *(f"\\par{{\\footnotesize {_latex(note)}\\par}}" for note in sheet.footnotes),
        *(f"% {printable(note)}" for note in table["notes"]),
    ]
    return "\n".join(lines) + "\n"


def _latex_number(text: str) -> str:
    digits, _, exponent = text.partition("e")
    return digits.replace("-", "$-$") + (f"$\\times 10^{{{int(exponent)}}}$" if exponent else "")


def _latex(text: str) -> str:
    """A letter that pdfLaTeX would stop at is spelled as its code point."""

    def letter(each: str) -> str:
        is_known = (
            each.isascii() or (each <= "ÿ" and each not in _NOT_IN_LATEX) or each in "ČčĞğİıŁłŃńŐőŒœŘřŚśŞşŠšŽžŹźŻż"
        )
        return _LATEX.get(each) or (each if is_known else f"U+{ord(each):04X}")

    return re.sub(r"-(?=-)|'(?=')", r"\g<0>{}", "".join(map(letter, printable(text))))


FORMATS = {"csv": as_csv, "markdown": as_markdown, "latex": as_latex}

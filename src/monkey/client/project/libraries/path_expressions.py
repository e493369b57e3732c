"""Works out which folders a Python file adds to `sys.path`, without running it."""

import ast
import contextlib
import json
import os
import pathlib
import re
import warnings

_FUNCTIONS = ("join", "dirname", "abspath", "realpath", "normpath", "expanduser", "split")
_KNOWN: dict[str, object] = {"os": os, "osp": os.path, "path": os.path, "pathlib": pathlib, "Path": pathlib.Path}
_KNOWN |= {"str": str, **{name: getattr(os.path, name) for name in _FUNCTIONS}}
# An expression is evaluated only if it is made of these, none of which has any effect.
_ATTRIBUTES = {*_FUNCTIONS, "path", "Path", "resolve", "absolute", "parent", "parents", "joinpath", "as_posix"}
_ATTRIBUTES |= {"home", "cwd", "getcwd", "pardir", "sep"}
_NODES = (ast.Constant, ast.Name, ast.Load, ast.Call, ast.BinOp, ast.Add, ast.Div, ast.Subscript, ast.List)
_TEXT_NODES = (ast.JoinedStr, ast.FormattedValue)
_ADDERS = ("sys.path.append", "sys.path.insert", "sys.path.extend", "site.addsitedir")


def added_folders(source: str, path: str) -> list[str]:
    """Those that follow from plain text, `__file__` and the current folder. The job's hook watches for the others."""
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = [each for each in ast.walk(ast.parse(source)) if isinstance(each, ast.stmt)]
    except (SyntaxError, ValueError, RecursionError):
        return []
    names: dict[str, object] = {**_KNOWN, "__file__": path}
    added = []
    for statement in sorted(statements, key=lambda each: (each.lineno, each.col_offset)):
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                names[name] = _value(value, names)
            case ast.Expr(ast.Call(function, [*_, value])) if ast.unparse(function) in _ADDERS:
                added += [_value(each, names) for each in (value.elts if isinstance(value, ast.List) else [value])]
            case ast.Assign([target], value) | ast.AugAssign(target, _, value) if "sys.path" in ast.unparse(target):
                lists = [each for each in ast.walk(value) if isinstance(each, ast.List)]
                added += [_value(each, names) for found in lists for each in found.elts]
    return [str(each) for each in added if isinstance(each, str | pathlib.Path) and "\0" not in str(each)]


def notebook_source(path: str) -> str:
    """The cells that are Python, without IPython's own lines. It is empty if the file is no notebook."""
    cells = []
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError), open(path, "rb") as file:
        for cell in json.load(file)["cells"]:
            source = re.sub(r"(?m)^([ \t]*)(?:\w+ *= *)?[%!].*", r"\1pass", "".join(cell["source"]))
            with contextlib.suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings(action="ignore"):
                cells += [ast.unparse(ast.parse(source))] if cell["cell_type"] == "code" else []
    return "\n".join(cells)


def _value(expression: ast.expr, names: dict[str, object]) -> object:
    for node in ast.walk(expression):
        is_pure = (
            node.attr in _ATTRIBUTES if isinstance(node, ast.Attribute) else isinstance(node, _NODES + _TEXT_NODES)
        )
        if not is_pure:
            return None
    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):  # It may use an unknown name.
        return eval(compile(ast.Expression(expression), "<path>", "eval"), {"__builtins__": {}}, names)
    return None

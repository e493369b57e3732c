"""What training needs beyond Monkey's own dependencies."""

from importlib.util import find_spec

from monkey import MonkeyError


class MissingExtra(MonkeyError, ImportError):
    pass


def require(*modules: str) -> None:
    if missing := [name for name in modules if not find_spec(name)]:
        raise MissingExtra(
            f"Training needs {', '.join(missing)}, which this Python lacks. Run: pip install 'monkey-runner[train]'"
        )

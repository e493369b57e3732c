"""Where a metric came from, in words."""

_CALLS = {"wandb": "wandb.log", "pattern": "--metric-pattern"}


def provenance(source: str, file: str | None, line: str | None) -> str:
    said = "guessed from the output" if source == "output" else f"from {file or _CALLS.get(source, source)}"
    return f"{said}: {' '.join(line.split())}" if line else said

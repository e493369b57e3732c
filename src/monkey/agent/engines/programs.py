"""How a function of this package is started as a program of its own, by Slurm or by a runner."""

from __future__ import annotations

import os
import sys


def entry_point(module: str, function: str) -> str:
    """For `python -c`. Its arguments are the agent's folder, then those of that function of this package."""
    load = f"import monkey_agent.engines.{module} as a"
    return f"import sys; sys.path[0:0] = sys.argv[1:2]; {load}; a.{function}(*sys.argv[2:])"


def program(module: str, function: str) -> list[str]:
    """The words to which the function's arguments are to be added."""
    agent = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    return [sys.executable, "-I", "-S", "-c", entry_point(module, function), agent]

"""Usage: DRIVER RESULTS_FILE [--quick]. What was measured is written even if the driver then fails."""

import dataclasses
import importlib
import json
import sys
from pathlib import Path

from benchmarks.peers.drivers.clocks import Results

name, path, *flags = sys.argv[1:]
results = Results(quick="--quick" in flags)
try:
    importlib.import_module(f"{__package__}.{name}").measure(results)
finally:
    Path(path).write_text(json.dumps(dataclasses.asdict(results)))

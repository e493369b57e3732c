"""Where the lab's own files are."""

import os
from pathlib import Path

CACHE = Path(os.environ.get("MONKEY_LAB") or "/var/tmp/monkey-lab").resolve()
SCRIPTS = Path(__file__).parent / "scripts"
LOCAL_PYTHON38 = CACHE / "python38/bin/python3.8"

"""Tables and bands of results: the one computation behind `compare`, `plot`, `monkey.table` and the dashboard.

`gather` asks the database about some jobs. `tabulate`, `bands` and `histories` then read only files, so they belong in
a thread. A query that cannot be answered raises UsageError.
"""

from monkey.core.results.tables.bands import bands, histories
from monkey.core.results.tables.runs import Runs, gather
from monkey.core.results.tables.table import tabulate

__all__ = ["Runs", "bands", "gather", "histories", "tabulate"]

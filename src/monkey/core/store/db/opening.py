"""Finds the database that a home uses."""

from monkey.common.home import Home
from monkey.core.store.db.address import Address
from monkey.core.store.db.connect import connect
from monkey.core.store.db.line import Line


def open_home(home: Home, *, on_network: bool) -> Line:
    """PostgreSQL if the home has been pointed at it, or else its own SQLite file."""
    if not (address := Address.of(home)):
        return connect(home.database, on_network=on_network)
    from monkey.core.store.db.postgres import Tenant

    return Tenant(address, home)

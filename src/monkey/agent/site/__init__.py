"""A site's folder, and the orders and records through which the core and runners speak."""

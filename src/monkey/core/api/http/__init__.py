"""HTTP below the routes: the server, TLS and tokens for a team, limits on a request, and two-way requests."""

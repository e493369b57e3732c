"""A cloud's machines, from the request for one until it is gone."""

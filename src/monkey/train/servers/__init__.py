"""The parameter server in each of its forms, and how it recovers."""

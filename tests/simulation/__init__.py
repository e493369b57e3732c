"""The real engine, followers, lifecycle, ledger and placement, against a model of sites under a seeded schedule.

`python -m tests.simulation SEED` prints one schedule's history.
"""

"""Sees sweeps through: accepts them, proposes and prunes their trials, and notes their end.

A sweep itself is in the store, so a new core rebuilds its search from the stored trials.
"""

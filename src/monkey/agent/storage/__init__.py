"""This package stores files as snapshots, lays them out again, and moves them between stores.

The client, the core and runners all use it. What arrives damaged raises BadManifest, and never enters a store.
"""

"""The one process for each home that owns the queue, placement and history. Clients reach it only over HTTP.

`app.py` builds the parts. Imports go down this list: daemon, app, api, services, results, then sweeps, billing and
auth, then backup, launches, store, scheduler, curves and jobs.

The core may be killed at any moment. All that it intends is stored before it acts, and the next core goes on from that.
"""

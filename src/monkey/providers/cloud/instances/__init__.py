"""A cloud's machines, from the request for one until it is gone.

The `Fleet` has an `InstanceController` for each entry in the `InstanceStore`, and the `Survey` tells them what the
cloud lists. After a crash, all of them go on from the store.
"""

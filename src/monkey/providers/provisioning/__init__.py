"""The part of the provider contract for those that make machines.

The scheduler reads a `Market`, which is a value, and answers with `MachineOrders`. The rest of the core acts through a
`Provisioner`. `monkey.providers.cloud` is the implementation that every cloud shares.
"""

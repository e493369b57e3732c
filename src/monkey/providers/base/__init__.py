"""What providers share: one base for machines that the core fills, and one for engines that place jobs.

A new provider subclasses `MachineProvider` or `EngineProvider`. Both report a site that gives no answer as unknown,
and never as having lost a launch, until `lost_after` has passed.
"""

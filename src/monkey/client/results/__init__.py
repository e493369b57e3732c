"""Brings a job's logs, outputs and metrics to the user, for `monkey logs`, `output` and `tensorboard`.

It only reads from the core, so a fetch that fails raises MonkeyError and can simply be repeated.
"""

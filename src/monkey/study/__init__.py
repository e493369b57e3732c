"""`monkey study` runs the training strategies under failure as a sweep, and reports on them.

Nothing here needs PyTorch or Ray. A run that fails is left out of the figures, and the same command takes it up again.
"""

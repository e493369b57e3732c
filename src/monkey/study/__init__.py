"""`monkey study`: the training strategies under failure, as a sweep and a report. Nothing here needs PyTorch or Ray."""

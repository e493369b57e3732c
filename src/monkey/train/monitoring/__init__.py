"""This package measures a run beside the training, for its result, for Monkey's metrics and for Prometheus."""

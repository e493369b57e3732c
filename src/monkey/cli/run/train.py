"""`monkey train`."""

from monkey.train.command import train

__all__ = ["train"]

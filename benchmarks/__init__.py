"""Monkey's speed and memory, each beside a baseline from the same run. docs/performance.md gives the method."""

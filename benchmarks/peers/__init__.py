"""The same work on Monkey and on its peers, in one run. docs/performance.md gives the method."""

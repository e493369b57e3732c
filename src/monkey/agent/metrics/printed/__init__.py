"""Metrics in a command's ordinary output. These are guesses, so where a number is in doubt it is left out.

`shapes` takes a line's numbers out. `plans` studies each shape once, with `wording`, `counters`, `pairs` and `labels`.
`guesser` applies a plan to each line in the light of those before it, with `passes`, `values` and `tables`.
"""

"""Tables and figures of results: what can be asked for, and how an answer is written out or drawn.

The core computes the answers, in `core/results/tables/`. The commands and the dashboard both present them from here.
"""

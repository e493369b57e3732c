"""Who may use the core, and what each caller may do.

The listener asks `Team` whose a token is, and services ask `Rights` before they act. A refusal raises Forbidden.
"""

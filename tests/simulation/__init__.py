"""The real core, from admission to the providers, in a model of the outside world that one seed drives.

Only the edges are replaced (`edges.py`): the clock, threads, the connections to agents, and a cloud's API. Behind them
stand hosts (`site.py`), a Slurm cluster (`slurm.py`) and a cloud (`cloud.py`). `schedule.py` tells one seed's story,
and `promises.py` and `money.py` judge it by what really happened.

`python -m tests.simulation SEED` prints one story, and `python -m tests.simulation FIRST END` tries a range of seeds.
"""

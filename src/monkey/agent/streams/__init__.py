"""Two-way streams into running jobs: terminals, shells and ports.

The core starts a `relay` on the job's machine, and a `multiplexer` carries many streams over that one connection. The
relay joins each to one of the runner's `endpoints`, or to one of the job's `ports`. Nothing listens on the network.
"""

"""What a machine has, and who is using it.

The agent describes the machine to the core, and a runner locks its GPUs here. If someone else has taken one, the runner
declines the launch, and the core places it again.
"""

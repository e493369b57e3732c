import sys

from tests.simulation.schedule import simulate

print("\n".join(simulate(int(sys.argv[1])).history))

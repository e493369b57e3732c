import argparse
import os
import sys
from collections import Counter

from tests.simulation import seeds

_AT_A_TIME = 100
_BETWEEN_REPORTS = 1000


def main():
    parser = argparse.ArgumentParser("python -m tests.simulation", description="Tell one seed's story, or try many.")
    parser.add_argument("first", type=int, help="a seed")
    parser.add_argument("end", type=int, nargs="?", help="try every seed from the first up to this, and not this")
    parser.add_argument("-j", "--processes", type=int, default=os.cpu_count())
    parser.add_argument("--events", action="store_true", help="show the share of stories that have each kind of event")
    asked = parser.parse_args()
    if asked.end is None:
        with seeds.workers(1) as pool:
            lines, is_sound = pool.submit(seeds.story, asked.first).result()
        print("\n".join(lines))
        return int(not is_sound)
    if asked.end <= asked.first or asked.processes < 1:
        parser.error("the end must be above the first seed, and there must be a process")
    wanted = range(asked.first, asked.end)
    failed, events, cpu_seconds = 0, Counter(), 0
    with seeds.workers(asked.processes) as pool:
        shares = [wanted[start : start + _AT_A_TIME] for start in range(0, len(wanted), _AT_A_TIME)]
        for share, result in zip(shares, pool.map(seeds.try_seeds, shares), strict=True):
            for seed, promise in result.failures.items():
                print(f"seed {seed}: {promise:.300}", flush=True)
            failed, cpu_seconds = failed + len(result.failures), cpu_seconds + result.cpu_seconds
            events += result.stories_with
            if (share.stop - wanted.start) % _BETWEEN_REPORTS == 0:
                print(f"Up to seed {share.stop}: {failed} failed, in {cpu_seconds:.0f} s of CPU.", flush=True)
    for kind, count in events.most_common() if asked.events else ():
        print(f"{count / len(wanted):7.1%} {kind}")
    print(f"{failed} of {len(wanted)} seeds failed. A seed took {cpu_seconds / len(wanted) * 1000:.0f} ms of CPU.")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())

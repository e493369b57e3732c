"""Try several learning rates, one job each. Run it from this folder, after download_data.py."""

import sys

from monkeycli import MonkeyCLI

LEARNING_RATES = [0.01, 0.03, 0.14, 0.3]


def main() -> None:
    jobs = {rate: MonkeyCLI().run(f"python -u mnist.py --learning-rate {rate}") for rate in LEARNING_RATES}
    states = []
    for rate, job in jobs.items():
        states.append(job.wait())
        epochs = [line for line in job.logs().splitlines() if line.startswith("epoch:")]
        print(f"{job.id}  learning rate {rate:<5} {states[-1]:<10}", *epochs[-1:])
    sys.exit(0 if set(states) == {"succeeded"} else 1)


if __name__ == "__main__":
    main()

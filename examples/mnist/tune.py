"""A 48-point grid against TPE with pruning over the same ranges. Run it from this folder, after download_data.py."""

import argparse

import monkey

EPOCHS = 9
GRID = {"rate": [0.003, 0.01, 0.03, 0.1, 0.3, 1], "hidden": [16, 32, 64, 128], "batch": [16, 128]}
RANGES = {"rate": "loguniform(0.003,1)", "hidden": "randint(16,128)", "batch": "randint(16,128)"}
TRIALS = 30  # ten at random and twenty by TPE; unless some are pruned, more than half the grid's epochs


def report(title: str, sweep: monkey.Sweep) -> tuple[float, int]:
    """The best final accuracy, and the epochs that all trials ran, pruned ones too."""
    state, best = sweep.wait(), sweep.best()
    if state != "succeeded" or not best:
        raise SystemExit(f"{sweep} is {state}; see: monkey info {sweep}")
    accuracy, counts = best.metrics()["accuracy"], sweep.info()["counts"]
    epochs = sum(len(job.curves("accuracy").get("accuracy", ())) for job in sweep.jobs)
    values = " ".join(f"{name}={best.info()['params'][name]}" for name in GRID)
    print(f"{title:<12} {accuracy:.1%} in {epochs} epochs, {counts.get('pruned', 0)} pruned ({values})", flush=True)
    return accuracy, epochs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=[0, 1, 2], help="for the training and for TPE")
    for seed in parser.parse_args().seeds:
        flags = f"--learning-rate {{rate}} --hidden {{hidden}} --batch-size {{batch}} --epochs {EPOCHS} --seed {seed}"
        command = f"python mnist.py {flags}".split()
        grid = monkey.sweep(command, GRID, maximize="accuracy", fresh=True)
        to_match, budget = report(f"seed {seed} grid", grid)
        search = monkey.sweep(
            command, RANGES, trials=TRIALS, seed=seed, maximize="accuracy", pruner="asha", max_parallel=2, fresh=True
        )
        accuracy, epochs = report(f"seed {seed} TPE", search)
        print(f"{'':<12} {100 * (accuracy - to_match):+.1f} points for {epochs / budget:.0%} of the epochs", flush=True)


if __name__ == "__main__":
    main()

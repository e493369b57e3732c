"""Every command, with the module that holds it and a line on what it does."""

SECTIONS = {
    "Run": [
        ("run", "run", "Snapshot the project and run a command as a job."),
        ("sweep", "sweep", "Run a command many times, with different values."),
        ("train", "train", "Train a PyTorch model through failures, on Ray."),
        ("study", "study", "Compare the training strategies under failure, in a report."),
        ("init", "init", "Write a job.yml for the project in this folder."),
        ("answers", "answers", "Show or change what you answered for this project."),
    ],
    "Look": [
        ("list", "listing", "List jobs, sweeps, instances, clusters, providers or what takes the disk."),
        ("info", "info", "Tell the whole story of a job, a sweep or a provider."),
        ("logs", "results", "Print a job's output, all attempts in order."),
        ("output", "results", "Fetch what a job wrote, during or after its run."),
        ("wait", "results", "Block until jobs end; exit 0 only if all succeeded."),
        ("web", "web", "Open the dashboard in a browser."),
        ("ray", "ray", "Tunnel to a running Ray job's dashboard."),
    ],
    "Compare": [
        ("compare", "compare", "Show parameters and results side by side."),
        ("metrics", "compare", "Draw a job's curves, or print their points."),
        ("tensorboard", "web", "Run TensorBoard over jobs or sweeps, wherever they run."),
        ("diff", "history", "Show what differs between two jobs."),
        ("rerun", "history", "Run a job again from the same code, data and packages."),
        ("checkout", "history", "Write the exact code of a job into a new folder."),
    ],
    "Steer": [
        ("cancel", "control", "Stop jobs for good, keeping their outputs so far."),
        ("pause", "control", "Checkpoint jobs and free their machines."),
        ("resume", "control", "Queue paused jobs again."),
        ("retry", "control", "Queue failed or cancelled jobs again, from their checkpoints."),
        ("move", "control", "Checkpoint a job here and resume it there."),
        ("preempt", "control", "Interrupt a job on purpose, to see that it resumes."),
    ],
    "Machines": [
        ("provider", "provider", "Add, check, log in to or remove a provider."),
        ("create", "instances", "Make a cloud machine or a cluster by hand."),
        ("delete", "instances", "End cloud machines or a cluster."),
        ("ssh", "machines", "Open a shell in a running job's folder, or on a machine."),
        ("exec", "machines", "Run a command on many machines at once."),
        ("cp", "machines", "Copy files to or from many machines at once."),
    ],
    "Keep house": [
        ("rm", "system", "Forget finished jobs, with their logs and outputs."),
        ("gc", "system", "Free the disk that no job needs, here and on every machine."),
        ("core", "core", "Start, stop or ask about the core, which starts by itself."),
        ("completion", "system", "Print a script that completes commands and job ids."),
    ],
}
MODULES = {name: module for section in SECTIONS.values() for name, module, _ in section}

_HEAD = """\
Usage: monkey [OPTIONS] COMMAND [ARGS]...

  Put `monkey run` before any command. It runs the code as it is on disk now,
  and the results come home.

Options:
  --version    Show the version and exit.
  -h, --help   Show this message and exit; after a command, its options."""


def text() -> str:
    lines = [_HEAD]
    for title, commands in SECTIONS.items():
        lines += ["", f"{title}:", *(f"  {name:<12} {summary}" for name, _, summary in commands)]
    return "\n".join(lines)

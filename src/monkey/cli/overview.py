"""Every command, with the module that holds it and a line on what it does."""

SECTIONS = {
    "Run": [
        ("run", "run.run", "Snapshot the project and run a command as a job."),
        ("shell", "run.shell", "Open a shell on new resources, in a running job, or on what a job left."),
        ("attach", "run.attach", "Come back to the terminal of a shell, or of a job that was run with --tty."),
        ("sweep", "run.sweep", "Run a command many times, with different values."),
        ("train", "run.train", "Train a PyTorch model through failures, on Ray."),
        ("study", "run.study", "Compare the training strategies under failure, in a report."),
        ("init", "run.init", "Write a job.yml for the project in this folder."),
        ("answers", "run.answers", "Show or change what you answered for this project."),
    ],
    "Look": [
        ("list", "look.listing", "List jobs, sweeps, instances, clusters, providers or what takes the disk."),
        ("info", "look.info", "Tell the whole story of a job, a sweep or a provider."),
        ("top", "look.top", "Show the CPU, memory and GPU use of running jobs."),
        ("logs", "look.results", "Print a job's output, all attempts in order."),
        ("output", "look.results", "Fetch what a job wrote, during or after its run."),
        ("wait", "look.results", "Block until jobs end; exit 0 only if all succeeded."),
        ("web", "look.web", "Open the dashboard in a browser."),
        ("forward", "look.forward", "Carry a running job's ports to this machine."),
        ("ray", "look.ray", "Tunnel to a running Ray job's dashboard."),
    ],
    "Compare": [
        ("compare", "compare.compare", "Show parameters and results side by side."),
        ("plot", "compare.plot", "Draw jobs' curves as a figure, with a mean and a band over seeds."),
        ("metrics", "compare.metrics", "Draw a job's curves, or print their points."),
        ("tensorboard", "look.web", "Run TensorBoard over jobs or sweeps, wherever they run."),
        ("diff", "compare.history", "Show what differs between two jobs."),
        ("tag", "compare.labels", "Tag jobs or sweeps, to find them again."),
        ("note", "compare.labels", "Write a note on a job or a sweep, or print the one that it has."),
        ("rerun", "compare.history", "Run a job again from the same code, data and packages."),
        ("checkout", "compare.history", "Write the exact code of a job into a new folder."),
    ],
    "Steer": [
        ("cancel", "steer.control", "Stop jobs for good, keeping their outputs so far."),
        ("pause", "steer.control", "Checkpoint jobs and free their machines."),
        ("resume", "steer.control", "Queue paused jobs again."),
        ("retry", "steer.control", "Queue failed or cancelled jobs again, from their checkpoints."),
        ("move", "steer.control", "Checkpoint a job here and resume it there."),
        ("preempt", "steer.control", "Interrupt a job on purpose, to see that it resumes."),
    ],
    "Machines": [
        ("provider", "machines.provider", "Add, check, log in to or remove a provider."),
        ("create", "machines.instances", "Make a cloud machine or a cluster by hand."),
        ("delete", "machines.instances", "End cloud machines or a cluster."),
        ("ssh", "machines.remote", "Open a shell in a running job, or on a machine."),
        ("exec", "machines.remote", "Run a command on many machines at once."),
        ("cp", "machines.remote", "Copy files to or from many machines at once."),
    ],
    "Keep house": [
        ("rm", "housekeeping.system", "Forget finished jobs, with their logs and outputs."),
        ("gc", "housekeeping.system", "Free the disk that no job needs, here and on every machine."),
        ("core", "housekeeping.core", "Start, stop or ask about the core, which starts by itself."),
        ("completion", "housekeeping.system", "Print a script that completes commands, options, ids and providers."),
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

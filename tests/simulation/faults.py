"""What goes wrong, and what comes right again. Each does nothing if it finds nothing to strike."""

import os
from pathlib import Path

from monkey.agent.site.order import Cause
from tests.simulation import core, user

_STUMP = 10  # bytes that are left of a damaged file


def _any(world, things):
    return world.random.choice(things) if (things := list(things)) else None


def _any_site(world, sites):
    """Mostly one where it matters."""
    sites = list(sites)
    spoken_to = [site for site in sites if site.connection and (site.connection.requests or site.connection.replies)]
    return _any(world, [*sites, *[site for site in sites if site.runners] * 4, *spoken_to * 4])


def _any_runner(world):
    sites = (site for site in world.sites if site is not world.cluster)
    return _any(world, (runner for site in sites for runner in site.runners if runner.is_alive))


# To any machine


def cut(world):
    """The core may be told, or find out by the silence."""
    if site := _any_site(world, (site for site in world.sites if not site.is_cut)):
        world.tell("cut", site.name)
        site.is_cut = True
        if world.random.random() < 0.8:
            site.hang_up()


def kill_agent(world):
    if site := _any_site(world, world.sites):
        world.tell("kill agent", site.name)
        site.hang_up()


def kill_runner(world):
    if runner := _any_runner(world):
        world.tell("kill runner", runner.name)
        runner.die()


def warn_runner(world):
    if runner := _any_runner(world):
        world.tell("shutdown signal", runner.name)
        runner.warning = runner.warning or {"cause": Cause.SIGNALLED}


def cut_under_a_start(world):
    """The core cannot know whether the order arrived. If it has not, it may still, and the user may act first."""
    for site in world.sites:
        waiting = [request for request, _ in site.connection.requests] if site.is_connected else []
        if start := _any(world, (request for request in waiting if request.op == "start")):
            if world.random.random() < 0.5:
                user.meddle(world, start.arguments["order"]["job"])
            while site.connection.requests and world.random.random() < 0.5:
                site.connection.serve_next()
            world.tell("cut under a start", site.name)
            site.is_cut = True
            return site.hang_up()


def repeat_request(world):
    waiting = (request for site in world.sites if site.connection for request, _ in site.connection.requests)
    if request := _any(world, (each for each in waiting if each.changes_something and each.site.is_on)):
        world.strays.append(request)


def deliver_late(world):
    if world.strays:
        world.strays.pop(world.random.randrange(len(world.strays))).serve("late request")


# To a host


def power_off(world):
    if site := _any_site(world, (site for site in world.hosts if site.is_on)):
        world.tell("power off", site.name)
        site.power_off()
        if world.random.random() < 0.2:
            world.tell("wipe", site.name)
            world.promises.started -= {each.name for launch in site.launches.values() for each in launch.runners}
            site.wipe()


def toggle_foreign_gpu(world):
    if site := _any(world, (site for site in world.hosts if site.gpus)):
        index = world.random.randrange(len(site.gpus))
        world.tell("foreign GPU", f"{site.name} {index}")
        site.foreign_gpus ^= {index}


# In Slurm


def _any_slurm_job(world, *states):
    return _any(world, (job for job in world.cluster.jobs.values() if job.state in states))


def lose_nodes(world):
    if job := _any_slurm_job(world, "RUNNING"):
        world.cluster.lose_nodes(job, requeue=world.random.random() < 0.6)


def preempt_in_slurm(world):
    if job := _any_slurm_job(world, "RUNNING"):
        world.tell("Slurm preempts", job.order.launch)
        world.cluster.warn(job, {"cause": Cause.SIGNALLED, "detail": "Slurm preempted it"})


def scancel(world):
    if job := _any_slurm_job(world, "PENDING", "RUNNING"):
        world.tell("scancel", job.order.launch)
        world.promises.cancelled.add(job.order.job)
        world.cluster.cancel(job)


def stop_slurm(world):
    world.tell("Slurm is down")
    world.cluster.is_down = True


# In the cloud


def preempt_machine(world):
    if machine := _any(world, world.cloud.alive()):
        machine.give_notice()
        if is_sudden := world.random.random() < 0.5 or not machine.is_on:
            machine.end()
        world.tell("machine vanishes" if is_sudden else "preemption notice", machine.name)


def fill_zone(world):
    zone = world.random.choice(["north", "south"])
    world.tell("zone is full", zone)
    world.cloud.full_zones.add(zone)


def stop_cloud(world):
    world.tell("cloud is down")
    world.cloud.is_down = True


def damage_the_record_of_machines(world):
    """While the core is away. If its copy is damaged too, the user has to put a backup in its place."""
    path, copy = (Path(world.home.join("clouds", each)) for each in ("cloud/machines.json", ".copies/cloud.json"))
    if not all(each.exists() and each.stat().st_size > _STUMP for each in (path, copy)):
        return
    how = world.random.choice(["is cut short", "is removed", "and its copy are cut short"])
    world.tell("machines.json is damaged", f"it {how}")
    if "copy" in how:
        world.backups[path] = path.read_bytes()
        os.truncate(copy, _STUMP)
    path.unlink() if how == "is removed" else os.truncate(path, _STUMP)


# In the core


def fill_disk(world):
    world.tell("disk is full")
    world.is_disk_full = True
    core.set_writable(False)


def arm_a_bug(world):
    world.armed.add(world.random.choice(["listener raises", "placement raises", "launch left out"]))


def repairs(world):
    """One function for each thing that is broken."""

    def mend_site(site):
        world.tell("mend" if site.is_on else "reboot", site.name)
        site.is_on, site.is_cut = site.is_on or site in world.hosts, False

    def free_disk():
        world.tell("disk has room")
        world.is_disk_full = False
        core.set_writable(True)

    def restart(service):
        world.tell("service is back", type(service).__name__)
        service.is_down = False

    def put_back():
        world.tell("backup is put back")
        path, content = world.backups.popitem()
        path.write_bytes(content)

    broken = [site for site in world.sites if site.is_cut or (site in world.hosts and not site.is_on)]
    found = [lambda site=site: mend_site(site) for site in broken] + [free_disk] * world.is_disk_full
    found += [put_back] * len(world.backups)
    found += [lambda it=it: restart(it) for it in (world.cluster, world.cloud) if it and it.is_down]
    return found + [world.cloud.full_zones.clear] * bool(world.cloud.full_zones)


def mend(world):
    if repair := _any(world, repairs(world)):
        repair()


# How often each comes, by the feature that it needs.
WEIGHTS = {
    None: {user.meddle: 3, cut: 1, kill_agent: 0.7, kill_runner: 1, warn_runner: 0.7, repeat_request: 4},
    "hosts": {power_off: 0.5, cut_under_a_start: 4},
    "gpus": {toggle_foreign_gpu: 1},
    "slurm": {lose_nodes: 2, preempt_in_slurm: 2, scancel: 0.5, stop_slurm: 0.5},
    "cloud": {cut_under_a_start: 4, preempt_machine: 1, fill_zone: 1, stop_cloud: 0.5},
    "failed writes": {fill_disk: 1.5},
    "bugs": {arm_a_bug: 5},
}

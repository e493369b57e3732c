"""What goes wrong, and what comes right again."""

from copy import copy

from monkey.agent.site.order import Cause


def _any_site(world, condition):
    sites = [site for site in world.sites if condition(site)]
    return world.random.choice(sites) if sites else None


def _any_run(world):
    runs = [run for site in world.sites for run in site.busy_runs()]
    return world.random.choice(runs) if runs else None


def cut(world):
    if site := _any_site(world, lambda site: not site.is_cut):
        world.tell("cut", site.name)
        site.is_cut = True
        world.core.lines[site.name].drop()


def kill_agent(world):
    site = world.random.choice(world.sites)
    world.tell("kill agent", site.name)
    world.core.lines[site.name].drop()


def kill_runner(world):
    """Its command lives on."""
    if run := _any_run(world):
        world.tell("kill runner", run.order.launch)
        run.has_runner = False


def warn_runner(world):
    if (run := _any_run(world)) and not run.record.ending:
        world.tell("shutdown signal", run.order.launch)
        run.end(Cause.SIGNALLED, 0)


def power_off(world):
    if site := _any_site(world, lambda site: site.is_on):
        world.tell("power off", site.name)
        site.power_off()
        world.core.lines[site.name].drop()
        world.messages = [message for message in world.messages if message.site is not site]
        world.strays = [message for message in world.strays if message.site is not site]
        if world.random.random() < 0.2:
            world.tell("wipe", site.name)
            world.promises.given_up.update(site.runs)
            world.promises.started.difference_update(site.runs)
            site.wipe()


def mend(world):
    if site := _any_site(world, lambda site: site.is_cut or not site.is_on):
        world.tell("mend" if site.is_on else "reboot", site.name)
        site.is_on, site.is_cut = True, False


def give_up(world):
    """`lost_after` passes."""
    if site := _any_site(world, lambda site: not world.core.lines[site.name].is_up):
        world.tell("declare lost", site.name)
        world.core.lines[site.name].is_lost = True
        world.poll()


def toggle_foreign_gpu(world):
    if site := _any_site(world, lambda site: site.gpus):
        index = world.random.randrange(len(site.gpus))
        world.tell("foreign GPU", f"{site.name} {index}")
        site.foreign_gpus ^= {index}


def repeat_message(world):
    if world.messages:
        world.strays.append(copy(world.random.choice(world.messages)))


def deliver_late(world):
    if world.strays:
        world.serve(world.strays.pop(world.random.randrange(len(world.strays))), "late request")

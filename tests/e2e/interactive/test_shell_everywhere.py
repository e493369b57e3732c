"""What a shell promises on every provider, and through a core on another machine."""

import pytest

from tests.e2e.clusters import outcomes, stepper
from tests.e2e.hosts import lab_and_monkey
from tests.e2e.providers import test_contract as places
from tests.e2e.shells import Shell
from tests.e2e.teams import install_monkey, join, use_a_core_over_ssh
from tests.harness import files_in
from tests.terminals import DETACH, Session

ELSEWHERE = [places.slurm, places.slurm_on_netfs, places.kubernetes, places.kubernetes_with_no_volume, places.aws]


@pytest.fixture(
    scope="module",
    params=[places.ssh, *(pytest.param(each, marks=pytest.mark.soak) for each in (places.local, *ELSEWHERE))],
)
def place(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("shells")) as found:
        yield found


@pytest.fixture
def monkey(place, tmp_path):
    """Its provider has room for one job, so that no other can start beside a shell."""
    place.monkey.project = tmp_path
    place.monkey.set_providers({**place.settings, "max_jobs": 1})
    yield place.monkey
    place.monkey.cancel_unfinished()


def test_edit_and_run_again_with_no_wait_in_the_queue(monkey, place):
    where, going = "echo $(hostname) $SLURM_JOB_ID", places.Signal(place)
    monkey.write("step.sh", "echo first > result")
    with Shell(monkey, "--follow") as shell:
        queued = monkey.submit("true")
        monkey.write("step.sh", script := f"{where}; echo ${{#KEY}} > result")
        shell.until_prints("cat step.sh", script)
        job = monkey.run("--in", shell.id, "--secret", "KEY", "sh step.sh", env={"KEY": "a-canary"})
        assert monkey.log(job).strip() == shell.run(f"{where}; echo by hand > note")
        assert files_in(monkey.output(job)) == {"result": "8\n"}

        last = monkey.until_state(monkey.submit("--in", shell.id, f"{going.wait}; echo done > result"), "running")
        shell.type("false\r")
        assert shell.leave() == 0 and f"keeps its resources for {last['id']}" in shell.text()
    monkey.until_reason(shell.id, f"keeps its resources for {last['id']}")
    assert monkey.info(queued)["state"] == "queued"
    going.open()
    assert outcomes(monkey.until_state(last["id"], "succeeded")) == ["succeeded"]
    monkey.until_state(queued, "succeeded")
    assert files_in(monkey.output(last["id"])) == {"result": "done\n"}
    assert files_in(monkey.output(shell.id)) == {"note": "by hand\n"}


def test_a_job_saves_and_queues_by_itself_when_its_shell_is_preempted(monkey, place):
    going = places.Signal(place)
    gate = going.send.split()[-1]
    with Shell(monkey) as shell:
        shell.run("echo by hand > note")
        job = monkey.submit("--in", shell.id, "--persist", "saved", stepper(gate))
        monkey.until_logged(job, "attempt 1")
        monkey.act(shell.id, "preempt")
        assert shell.wait() != 0 and f"`monkey shell {shell.id}` opens another" in shell.text()
    monkey.until_logged(job, "attempt 2")
    going.open()
    info = monkey.until_state(job, "succeeded")
    assert info["attempts"][0]["reason"] == "the shell that it ran in lost its resources"
    assert files_in(monkey.output(job))["saved/steps"].split() == ["1", "warned", "2"]
    assert files_in(monkey.output(shell.id)) == {"note": "by hand\n"}


@pytest.mark.soak
def test_following_catches_up_and_jobs_still_enter_after_the_core_has_died(monkey):
    monkey.write("code", "first")
    with Shell(monkey, "--follow") as shell:
        monkey.kill_core()
        monkey.write("code", "second")
        shell.expect("was lost")
        job = monkey.submit("--in", shell.id, "cat code; read line")
        monkey.until_state(job, "failed")
        assert monkey.log(job) == "second"
        shell.until(lambda: shell.type("\x15cat code; echo\r") or "\nsecond" in shell.text(), "the edit")
        shell.type("\x1dd")
        assert shell.wait() == 0
    monkey.write("code", "third")
    with Session(monkey, "attach", shell.id) as again:
        again.until(lambda: again.type("\x15cat code; echo\r") or "\nthird" in again.text(), "the edit")


@pytest.mark.soak
def test_through_a_core_on_another_machine_only_the_owner_uses_a_shell(tmp_path):
    with lab_and_monkey(tmp_path / "host", hosts=1, max_jobs=1) as (_, host):
        host("core", "start", "--listen", "127.0.0.1")
        with join(host, "ann", tmp_path) as ann, join(host, "bob", tmp_path) as bob:
            ann.write("step.sh", "echo first")
            with Shell(ann, "--follow") as shell:
                ann.write("step.sh", "echo second | tee result; exit 3")
                shell.until_prints("sh step.sh", "second")
                assert ann("run", "-f", "--in", shell.id, "sh step.sh", status=3).stdout == "second\n"
                assert "belongs to ann" in bob("run", "--in", shell.id, "true", status=1).stderr
                shell.run("true")
                assert shell.leave() == 0
            host.until_state(shell.id, "succeeded")
            assert files_in(ann.output(shell.id)) == {"result": "second\n"}
            with Shell(ann, next(job["id"] for job in host.jobs() if job["state"] == "failed")) as again:
                assert again.run("cat result") == "second"


@pytest.mark.soak
def test_terminals_and_shells_through_ones_own_core_over_ssh(tmp_path):
    with lab_and_monkey(tmp_path, hosts=1) as (lab, laptop):
        use_a_core_over_ssh(laptop)
        install_monkey(server := lab.jumped)
        server.make_noisy()
        laptop.write("train.py", "open('model', 'w').write('half')\nsteps = 41\nbreakpoint()\nraise SystemExit(3)")
        with Session(laptop, "run", "--tty", "python3", "train.py") as user:
            user.expect("(Pdb)")
            user.type("p steps + 1\r")
            user.expect("\n42")
            user.type(DETACH)
            assert user.wait() == 0
        (job,) = (each["id"] for each in laptop.json("list", "jobs"))
        with Session(laptop, "attach", job) as user:
            user.expect("42\n(Pdb)")
            user.type("c\r")
            assert user.wait() == 3

        with Shell(laptop, job, "--follow") as shell:
            assert shell.run("hostname; cat model") == "jumped\nhalf"
            laptop.write("step.sh", "echo first")
            shell.until_prints("sh step.sh", "first")
            assert laptop("run", "-f", "--in", "shell", "sh step.sh").stdout == "first\n"

            server.run(f"kill -9 {laptop.json('core', 'status')['pid']}")
            laptop.write("step.sh", "echo second | tee result")
            shell.until(lambda: shell.type("\x15sh step.sh\r") or "\nsecond" in shell.text(), "the edit")
            assert shell.leave() == 0
        laptop("wait", shell.id)
        assert files_in(laptop.output(shell.id)) == {"model": "half", "result": "second\n"}

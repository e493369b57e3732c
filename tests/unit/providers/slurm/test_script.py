import pytest

from monkey.agent.engines.allocation import lead
from monkey.agent.site.order import Order
from monkey.common.errors import UsageError
from monkey.providers.slurm import script
from monkey.spec.providers.providers_edit import read_entry


def order(**more):
    return Order("j.1", "j", 1, ["true"], "", **more)


def options(settings, **request):
    return script.options(order(memory=1 << 30, request=request), settings)


def test_an_option_of_the_users_replaces_ours_or_its_rival():
    found = options({"sbatch": {"mem-per-cpu": "1G", "gpus": "2", "requeue": False, "nodes": "1-1"}}, gpus=2)
    assert {"--mem-per-cpu=1G", "--gpus=2", "--nodes=1-1"} <= set(found)
    assert not [each for each in found if each.startswith(("--mem=", "--gres", "--requeue"))]
    assert "--gres=gpu:a100:2,tmp:10G" in options({"sbatch": {"gres": "tmp:10G"}}, gpus=2, gpu_type="a100")


def test_the_warning_scales_with_the_limit_and_slurms_own_is_only_for_long_ones():
    assert (lead(120, order()), lead(4 * 3600, order())) == (12, 150)
    assert "--signal=B:USR1@150" in options({"time": 4 * 3600})
    assert not [each for each in options({"time": 120}) if "signal" in each]


def test_a_line_break_cannot_add_a_line_to_the_script():
    broken, plain = (script.text([each], "python3", "/site", "b") for each in ("--gres=gpu:a\nrm x:1", "--gres=gpu:1"))
    assert broken.count("\n") == plain.count("\n")


@pytest.mark.parametrize("sbatch", [{"array": "0-3"}, {"p": "gpu"}, {"comment": "a\nb"}])
def test_options_that_would_break_a_job_are_refused(sbatch):
    with pytest.raises(UsageError, match="sbatch"):
        read_entry({"name": "hpc", "type": "slurm", "sbatch": sbatch})


def test_only_what_was_asked_for_is_sent():
    usual = ["--requeue", "--open-mode=append"]
    assert script.options(order(cpus_given=False), {}) == ["--nodes=1", "--ntasks=1", *usual]
    assert "--cpus-per-task=1" in script.options(order(cpus_given=True), {})
    of_script = order(cpus=4, batch_script={"path": "j"}, request={"options": {"ntasks": "4", "cpus-per-task": False}})
    assert script.options(of_script, {"slurm_cluster": "b"}) == ["--clusters=b", *usual, "--ntasks=4"]


def test_a_runs_own_settings_replace_the_providers_and_their_rivals():
    provider = {"partition": "a", "time": 600, "sbatch": {"mem-per-cpu": "1G", "gres": "gpu:1", "account": "a"}}
    found = options(provider, options={"partition": "b", "time": "1-0", "mem": "5G", "gpus": "2", "no-requeue": True})
    assert set(found) >= {"--partition=b", "--time=1-0", "--mem=5G", "--gpus=2", "--account=a", "--signal=B:USR1@150"}
    assert not [each for each in found if each.startswith(("--mem-per", "--gres", "--requeue"))]

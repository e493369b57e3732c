"""Names, tags and notes, and finding jobs by them."""

from tests.harness import until

HOSTILE = "it's <b>$(x)</b> 100% \x1b[2J\nsecond line"


def found(monkey, *words):
    return [job["id"] for job in monkey.json("list", "jobs", *words)]


def test_a_name_works_as_an_id_unless_it_could_mean_several(monkey):
    first = monkey.run("--name", "baseline", "echo one")
    assert monkey("logs", "baseline").stdout == "one\n"
    assert "Did you mean 'baseline'?" in monkey("logs", "Baselin", status=2).stderr

    namesake = monkey.run("--name", first[-3:], "--after", "baseline", "true")
    refusal = monkey("rm", first[-3:], status=2).stderr
    assert first in refusal
    assert namesake in refusal
    assert len(monkey.jobs()) == 2

    sweep = monkey.sweep("--name", "sweep-lr", "-P", "n=1,2", "echo loss={n}")
    monkey("wait", "sweep-lr")
    code = "import monkey; print(monkey.Sweep('sweep-lr'), monkey.Job('baseline'))"
    assert monkey.python(code).split() == [sweep["id"], first]
    other = monkey.run("--name", "sweep-lr", "true")
    listed = [line.split()[0] for line in monkey("compare", "sweep-lr", status=2).stderr.splitlines()[1:]]
    assert listed == [other, sweep["id"]]


def test_ssh_does_not_choose_between_a_machine_and_a_running_job_of_its_name(monkey):
    gate = monkey.gate()
    job, nested = (monkey.submit("--name", name, f"touch own; echo up; {gate.wait}") for name in ("local", "vit/base"))
    until(lambda: monkey.log(job) and monkey.log(nested), "both jobs")
    assert f"a machine or the job {job}" in monkey("ssh", "local", "true", status=2).stderr
    monkey("ssh", "local/localhost", "true")
    monkey("ssh", "vit/base", "test -e own")
    gate.open()
    monkey("wait", job)
    monkey("ssh", "local", "true")


def test_tags_and_notes_are_shown_searched_and_backed_up(monkey, tmp_path):
    monkey.write("job.yml", "tags: [mnist]")
    job = monkey.run("--tag", "paper,v2", "echo loss=0.5")
    sweep = monkey.sweep("--name", "grid", "-P", "lr=0.1,0.2", "echo loss={lr}")
    monkey("wait", "grid")
    monkey("tag", "grid", job, "final")
    monkey("tag", job, "v2", "--remove")
    monkey("note", job, HOSTILE)
    monkey.python("import monkey; monkey.Sweep('grid').note('for table 1')")
    assert "cannot be a tag" in monkey("tag", job, "a\nb", status=2).stderr

    assert (monkey.info(job)["tags"], monkey.info(job)["note"]) == (["mnist", "paper", "final"], HOSTILE)
    for shown in (monkey("info", job).stdout, monkey("list", "jobs").stdout):
        assert "paper" in shown
        assert "it's <b>$(x)</b> 100% \\x1b[2J second line" in shown
    assert "note: for table 1" in monkey("list", "sweeps", "--tag", "final").stdout
    assert found(monkey, "--tag", "final", "loss<0.3", "--since", "1h") == sweep["jobs"][::-1]
    assert found(monkey, "tag=paper") == found(monkey, "second") == [job]
    assert found(monkey, "--since", "2999-01-01") == found(monkey, "--tag", "pap") == []
    assert monkey.python("import monkey; print(*monkey.jobs('lr=1e-1'))").split() == sweep["jobs"][:1]

    monkey("core", "backup", str(tmp_path / "backup"))
    elsewhere = {"MONKEY_HOME": str(tmp_path / "restored")}
    try:
        monkey("core", "restore", "--trial", str(tmp_path / "backup"), env=elsewhere)
        assert monkey.json("info", job, env=elsewhere)["note"] == HOSTILE
        assert monkey.json("info", "grid", env=elsewhere)["tags"] == ["mnist", "final"]
    finally:
        monkey("core", "stop", env=elsewhere)

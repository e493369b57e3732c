"""What is particular to AWS, through the real command."""

import pytest

from tests.harness import Monkey, until
from tests.lab import require
from tests.lab.aws import AwsLab
from tests.lab.aws.users import FULL_ACCESS

pytestmark = pytest.mark.xdist_group("aws-backend")  # for the process that has imported moto


def test_a_user_with_no_iam_rights_runs_a_job_on_s3_data_and_leaves_nothing(tmp_path):
    require("aws")
    with AwsLab() as lab, Monkey(tmp_path, lab) as monkey:
        lab.user.policy = FULL_ACCESS
        lab.s3("create_bucket", Bucket="data")
        lab.s3("put_object", Bucket="data", Key="set/a b", Body=b"from the bucket")
        flags = [f"--{key}={value}" for key, value in lab.settings.items()]
        monkey("provider", "add", "aws", "--yes", "--idle-timeout=1s", *flags)

        job = monkey.run("-p", "aws", "--data", "in=s3://data/set", "cat in/* > result")
        assert (monkey.output(job) / "result").read_text() == "from the bucket"
        until(lambda: not lab.alive(), "the machine to go", explain=monkey.story)
        (name,) = lab.made()
        disk = lab.host(name).path("/")
        kept = [path for folder in ("home", "var") for path in (disk / folder).rglob("*") if path.is_file()]
        assert kept and not any(lab.user.secret.encode() in path.read_bytes() for path in kept)

        monkey("provider", "remove", "aws", "--yes")
        assert lab.buckets() == ["data"]
        assert [vpc for vpc in lab.call("DescribeVpcs")["Vpcs"] if not vpc["IsDefault"]] == []
        lab.reset()

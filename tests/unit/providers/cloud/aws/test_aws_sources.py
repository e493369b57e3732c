import asyncio
import json
import os

import pytest

from monkey.agent.cloud import signed
from monkey.common.errors import UsageError
from monkey.providers import sources
from monkey.providers.cloud import Login

pytestmark = pytest.mark.xdist_group("aws-backend")


@pytest.fixture
def bucket(lab):
    lab.s3("create_bucket", Bucket=(name := f"data-{os.urandom(4).hex()}"))
    for key, data in {"set/a": b"A", "set/deep/b é?#+.txt": b"B", "set/marker/": b"", "set-2/c": b"C"}.items():
        lab.s3("put_object", Bucket=name, Key=key, Body=data)
    return name


def look_up(lab, url, user=None):
    shell = lab.env | {"AWS_ENDPOINT_URL_S3": lab.settings["storage_endpoint"]} | (user.environ if user else {})
    return asyncio.run(sources.look_up(url, [Login({}, shell), Login({}, shell, anonymous=True)], anew=True))


def fetched(listing):
    return {path: signed.get(link) for path, link in listing.links().items()}


def test_a_reader_of_one_folder_gets_links_that_work_and_a_version_that_follows_its_content(lab, bucket):
    allowed = [
        {"Effect": "Allow", "Action": ["s3:GetObject"], "Resource": f"arn:aws:s3:::{bucket}/set/*"},
        {"Effect": "Allow", "Action": ["s3:ListBucket"], "Condition": {"StringLike": {"s3:prefix": "set/*"}}},
    ]
    user, url = lab.add_user({"Statement": allowed}), f"s3://{bucket}/set"
    first = look_up(lab, url, user)
    assert fetched(first) == {"a": b"A", "deep/b é?#+.txt": b"B"}
    assert fetched(look_up(lab, f"{url}/a", user)) == {"": b"A"}
    for data, is_same in ((b"A", True), (b"Z", False)):
        lab.s3("put_object", Bucket=bucket, Key="set/a", Body=data)
        assert (look_up(lab, url, user).version == first.version) is is_same


def test_a_public_object_needs_no_credentials(lab, bucket):
    with pytest.raises(UsageError, match="S3 denies access"):
        look_up(lab, f"s3://{bucket}/set-2/c")
    anyone = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": f"arn:aws:s3:::{bucket}/*"}
    lab.s3("put_bucket_policy", Bucket=bucket, Policy=json.dumps({"Version": "2012-10-17", "Statement": [anyone]}))
    assert fetched(look_up(lab, f"s3://{bucket}/set-2/c")) == {"": b"C"}


def test_what_is_not_there_is_named(lab, bucket):
    with pytest.raises(UsageError, match="there is no bucket no-such"):
        look_up(lab, "s3://no-such/key", lab.user)
    with pytest.raises(UsageError, match="There is nothing at"):
        look_up(lab, f"s3://{bucket}/se", lab.user)

"""What a test holds of the AWS stand-in."""

import functools
import json
import os
import random
import shlex
import time

from botocore.config import Config
from botocore.session import Session

from tests.lab import mirror
from tests.lab.aws.ec2 import Ec2
from tests.lab.aws.server import Server
from tests.lab.aws.users import EVERYTHING, User
from tests.lab.aws.vms import ENDING, Vm
from tests.lab.base import Lab
from tests.lab.instances import Fleet, Guest
from tests.lab.paths import CACHE
from tests.lab.process import LabError, wait_for

REGION = "us-east-1"
_API, _S3 = 5000, 9000
ENDPOINT, STORAGE_ENDPOINT = (f"http://{mirror.ADDRESS}:{port}" for port in (_API, _S3))
_NOT_IN_MINIO = ["s3:PutBucketPublicAccessBlock"]
_KEY, _SECRET = "AKIALABLABLABLABLAB1", "lab/secret+that/opens+nothing/elsewhere0"


class AwsLab(Lab):
    """`settings` are a provider's. Machines are known by the names that Monkey gave them."""

    def _start(self) -> None:
        self.user = User(_KEY, _SECRET, EVERYTHING)
        self.users = {_KEY: self.user}
        key_file = self.box.folder / "lab_accessKeys.csv"
        key_file.write_text(f"Access key ID,Secret access key\r\n{_KEY},{_SECRET}\r\n", encoding="utf-8-sig")
        self.settings = {"credentials": str(key_file), "region": REGION, "endpoint": ENDPOINT}
        self.settings |= {"storage_endpoint": STORAGE_ENDPOINT, "metadata_url": ENDPOINT}
        self.env |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.devnull}
        self.env |= {"AWS_SHARED_CREDENTIALS_FILE": os.devnull}
        log = self._start_minio()
        self.fleet = Fleet(self.box)
        self.ec2 = Ec2(str(random.SystemRandom().randrange(10**11, 10**12)), self.fleet)
        self.fail, self.hold = self.ec2.faults.fail, self.ec2.faults.hold
        self._errors: list[str] = []
        self.box.closing.callback(Server(self.box.listen(_API), self.ec2, self.users, self._errors).close)
        health = f"curl -sf {STORAGE_ENDPOINT}/minio/health/cluster"
        wait_for(lambda: not self.run(health, check=False).returncode, "MinIO", logs=[log])

    def alive(self) -> list[str]:
        return [vm.name for vm in self.ec2.vms.all if vm.state not in ("shutting-down", "terminated")]

    def made(self) -> list[str]:
        return [vm.name for vm in self.ec2.vms.all]

    def vm(self, name: str) -> Vm:
        return [vm for vm in self.ec2.vms.all if vm.name == name][-1]

    def host(self, name: str) -> Guest:
        wait_for(lambda: self.vm(name).host.machine, f"the disk of {name}")
        return self.vm(name).host.machine

    def zone_of(self, name: str) -> str:
        return self.vm(name).zone

    def type_of(self, name: str) -> str:
        return self.vm(name).request["InstanceType"]

    def is_on(self, name: str) -> bool:
        return bool((host := self.vm(name).host) and host.is_on)

    def preempt(self, name: str, notice: float = 120) -> None:
        with self.ec2.lock:
            self.vm(name).preempted_at = time.time() + notice
            self.ec2.vms.tick()

    def reuse_addresses(self) -> None:
        self.fleet.reuses_addresses = True

    @property
    def on_boot(self):
        return self.fleet.on_boot

    @on_boot.setter
    def on_boot(self, prepare) -> None:
        self.fleet.on_boot = prepare

    def add_foreign(self, name: str, core_id: str | None = None) -> None:
        tags = {"Name": name} | (
            {"monkey:name": name, "monkey:core": core_id, "monkey:provider": "aws"} if core_id else {}
        )
        marked = [{"ResourceType": "instance", "Tags": [{"Key": key, "Value": value} for key, value in tags.items()]}]
        request = {"ImageId": "ami-0123", "InstanceType": "c6a.large", "MinCount": 1, "MaxCount": 1}
        with self.ec2.lock:
            self.ec2.vms.add(REGION, request | {"TagSpecifications": marked})

    def add_user(self, policy: dict) -> User:
        """With temporary credentials. MinIO holds them to the policy's statements about S3."""
        about_s3 = [
            {"Resource": "arn:aws:s3:::*", **each, "Action": actions}
            for each in policy["Statement"]
            if (actions := [name for name in each["Action"] if name.startswith("s3:") and name not in _NOT_IN_MINIO])
        ]
        session = {"Policy": json.dumps({"Version": "2012-10-17", "Statement": about_s3}), "RoleSessionName": "lab"}
        given = self.box.call(_client("sts").assume_role, RoleArn="arn:aws:iam::0:role/lab", **session)["Credentials"]
        user = User(given["AccessKeyId"], given["SecretAccessKey"], policy, given["SessionToken"])
        return self.users.setdefault(user.id, user)

    def call(self, action: str, **params) -> dict:
        """Do something in EC2 behind Monkey's back, as at the console."""
        with self.ec2.lock:
            return self.ec2.moto.call(REGION, action, **params)

    def s3(self, method: str, **params) -> dict:
        return self.box.call(getattr(_client("s3"), method), **params)

    def buckets(self) -> list[str]:
        return [bucket["Name"] for bucket in self.s3("list_buckets")["Buckets"]]

    def objects(self) -> dict[str, int]:
        """The size of each, in every bucket."""
        pages = _client("s3").get_paginator("list_objects_v2").paginate
        found = (self.box.call(pages(Bucket=bucket).build_full_result) for bucket in self.buckets())
        return {each["Key"]: each["Size"] for listing in found for each in listing.get("Contents", ())}

    def reset(self) -> None:
        """Forget all machines, faults and calls. Networks and buckets stay. Raises the lab's own errors."""
        self.ec2.faults.clear()
        with self.ec2.lock:
            self.ec2.vms.all, self.ec2.vms.boots, self.ec2.calls, self.ec2.lag = [], True, [], 1
        self.user.policy, self.ec2.vms.ending = EVERYTHING, ENDING
        self.fleet.reset()
        if errors := "\n".join(self._errors):
            self._errors.clear()
            raise LabError(errors)

    def _start_minio(self):
        log, folder = self.box.folder / "minio.log", shlex.quote(str(self.box.folder / "minio"))
        settings = f"MINIO_ROOT_USER={_KEY} MINIO_ROOT_PASSWORD={_SECRET} MINIO_UPDATE=off MINIO_BROWSER=off"
        server = (
            f"{shlex.quote(str(CACHE / 'minio/bin/minio'))} server --quiet --address {mirror.ADDRESS}:{_S3} {folder}"
        )
        self.run(f"{settings} setsid --fork {server} > {shlex.quote(str(log))} 2>&1")
        return log


@functools.cache
def _client(service: str):
    """For MinIO. It keeps no connection, since every box has its own MinIO at this one address."""
    keys = {"aws_access_key_id": _KEY, "aws_secret_access_key": _SECRET}
    config = Config(s3={"addressing_style": "path"}, proxies={})
    client = Session().create_client(service, REGION, endpoint_url=STORAGE_ENDPOINT, config=config, **keys)
    client.meta.events.register("before-send", lambda request, **_: request.headers.update(Connection="close"))
    return client

"""Jobs on a cloud machine of the test lab, with their data going through MinIO."""

import os
import re
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench import Bench, directly, time_start
from benchmarks.report import GB, MB, Bytes, Figure, Row, size
from tests.harness import Monkey

# Up and down again with boto3's transfer manager, as `aws s3 cp --recursive` does it. Prints seconds and peak memory.
_WITH_BOTO3 = """
import os, resource, sys, time
import boto3
from boto3.s3.transfer import TransferConfig, create_transfer_manager

client = boto3.client("s3", "us-east-1", endpoint_url=sys.argv[1])
bucket, names, began = sys.argv[2], os.listdir("data"), time.time()
client.create_bucket(Bucket=bucket)
os.mkdir("../copy")
with create_transfer_manager(client, TransferConfig()) as manager:
    for future in [manager.upload(f"data/{name}", bucket, name) for name in names]:
        future.result()
    for future in [manager.download(bucket, name, f"../copy/{name}") for name in names]:
        future.result()
print(time.time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
"""


def measure(bench: Bench) -> Iterator[Row]:
    from tests.lab.aws import AwsLab

    with bench.monkey_in(AwsLab, "aws") as monkey:
        monkey.env |= monkey.lab.user.environ
        monkey.set_providers({"name": "aws", **monkey.lab.settings, "idle_timeout": "1h"}, {"name": "local"})
        _, *rounds = [  # in turn, so that both meet the same load; the first round makes the machine
            [time_start(monkey, "-p", provider).first_instruction for provider in ("aws", "local")]
            for _ in range(1 + bench.pick(11, 2))
        ]
        cloud, local = map(Figure, zip(*rounds, strict=True))
        yield Row("cloud: monkey run on a warm machine, to first instruction", cloud, {"local": local})
        yield from _send(monkey, bench.pick(2000, 200), 10_000)
        yield from _send(monkey, 1, bench.pick(GB, 20 * MB))


def _send(monkey: Monkey, files: int, each: int) -> Iterator[Row]:
    lab, work = monkey.lab, f"cloud: {size(files * each)} in {files:,} {'files' if files > 1 else 'file'}"
    paths = [monkey.write(f"data/{number}", os.urandom(each)) for number in range(files)]
    os.sync()
    time.sleep(3)  # files written a moment ago are never trusted to a stat cache
    said = directly(monkey, sys.executable, "-c", _WITH_BOTO3, lab.settings["storage_endpoint"], f"baseline-{files}")
    seconds, memory = map(float, said.split())
    ours = time_start(monkey, "--data", "data").first_instruction
    yield Row(f"{work}: first instruction", Figure([ours]), {"boto3 up and down": Figure([seconds])})
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{monkey.core_pid()}/status").read_text())[1]) * 1024
    yield Row(f"{work}: the core's peak memory", Bytes([peak]), {"boto3": Bytes([memory])})
    if files > 1:
        before = sum(lab.objects().values())
        paths[0].write_bytes(os.urandom(each))
        again = time_start(monkey, "--data", "data").first_instruction
        yield Row(f"{work}, one changed: first instruction", Figure([again]), {"the first time": Figure([ours])})
        added = sum(lab.objects().values()) - before
        yield Row(f"{work}, one changed: added to the bucket", Bytes([added]), {"that file": Bytes([each])})
    for folder in (monkey.project / "data", monkey.project.parent / "copy"):
        shutil.rmtree(folder)

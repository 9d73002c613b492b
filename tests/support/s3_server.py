"""A real S3-compatible server, SeaweedFS, on loopback."""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest
from pyarrow import fs

from tests.support.ports import free_ports

BUCKET = "bucket"
_KEYS = {"accessKey": "tester", "secretKey": "not-a-secret"}
_PORTS = ("master", "volume", "filer", "s3")


@contextmanager
def s3_server(folder: Path) -> Iterator[dict[str, str]]:
    """Gives the environment with which a client reaches it, and nothing else."""
    weed = shutil.which(
        "weed", path=f"{os.environ['PATH']}{os.pathsep}{Path(__file__).parents[2]}/.tools/bin"
    )
    if weed is None:
        pytest.skip("needs SeaweedFS: micromamba create -p .tools -c conda-forge seaweedfs")
    identity = {"name": "tester", "credentials": [_KEYS], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = dict(
        zip([f"{n}.port{kind}" for n in _PORTS for kind in ("", ".grpc")], free_ports(8), strict=True)
    )
    command = [weed, "server", "-s3", f"-s3.config={folder}/s3.json", f"-dir={folder}", "-ip=127.0.0.1"]
    command += ["-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3.port.iceberg=0", "-master.peers=none"]
    command += ["-volume.max=100", "-master.volumeSizeLimitMB=16", "-volume.minFreeSpace=0"]
    environment = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_ACCESS_KEY_ID": _KEYS["accessKey"],
        "AWS_SECRET_ACCESS_KEY": _KEYS["secretKey"],
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with (folder / "server.log").open("w") as log, pytest.MonkeyPatch.context() as patch:
        patch.delenv("AWS_ENDPOINT_URL_S3", raising=False)
        for name, value in environment.items():
            patch.setenv(name, value)
        flags = [f"-{name}={port}" for name, port in ports.items()]
        server = subprocess.Popen([*command, *flags], stdout=log, stderr=log, cwd=folder)
        try:
            _await_bucket(server, environment["AWS_ENDPOINT_URL"], folder / "server.log")
            yield environment
        finally:
            server.kill()
            server.wait()


def _await_bucket(server: subprocess.Popen, endpoint: str, log: Path) -> None:
    client = fs.S3FileSystem(
        access_key=_KEYS["accessKey"],
        secret_key=_KEYS["secretKey"],
        region="us-east-1",
        endpoint_override=endpoint,
        allow_bucket_creation=True,
    )
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        try:
            client.create_dir(BUCKET)
            with client.open_output_stream(f"{BUCKET}/ready") as stream:
                stream.write(b"ready" * 1000)
        except OSError:
            time.sleep(0.2)
        else:
            return
    pytest.fail(f"SeaweedFS did not come up:\n{log.read_text()[-2000:]}")

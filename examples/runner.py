"""Runs one command under usher, with only the standard library. Usage: runner.py COMMAND [ARGUMENT]..."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
import uuid
from typing import Any

SERVER = os.environ.get("USHER_SERVER", "http://127.0.0.1:7411")


def call(path: str, body: object = None) -> Any:
    """Tries again while the server is away. The key makes that safe."""
    headers = {"Idempotency-Key": str(uuid.uuid4()), "Authorization": f"Bearer {os.environ.get('USHER_TOKEN')}"}
    request = urllib.request.Request(SERVER + path, None if body is None else json.dumps(body).encode(), headers)
    while True:
        try:
            with urllib.request.urlopen(request, timeout=10) as answer:
                return json.loads(answer.read() or "null")
        except OSError as error:
            if isinstance(error, urllib.error.HTTPError) and error.code not in (429, 502, 503, 504):
                sys.exit(json.load(error)["detail"])
            time.sleep(1)


def tell(process: "subprocess.Popen[bytes]", number: int) -> None:
    """Signals the command and all that it started."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, number)


signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
# The claim ties the workload to this process: if the renewals stop, the workload fails and its quota is free.
workload = call(
    "/v1/workloads", {"generateName": "example-", "queue": "default", "podSets": [{"requests": {"cpu": 1}}], "claim": {}}
)
name, claim = f"{workload['namespace']}/{workload['name']}", {"claim": workload["claim"]["id"]}
process, version, kill_at = None, "", None
try:
    while True:
        call(f"/v1/workloads/{name}/renew", claim)
        answer = call(f"/v1/assignments?workload={name}&after={version}&wait=1s")
        version, [item] = answer["version"], answer["items"]
        state = item["workload"]["state"]
        if process is None:
            if state == "Admitted":
                process = subprocess.Popen(sys.argv[1:], start_new_session=True)
            elif state == "Evicting":
                call(f"/v1/workloads/{name}/stopped", claim)
        elif process.poll() is not None:
            tell(process, signal.SIGKILL)
            # A command that was told to stop queues again, whatever its exit code.
            report = {**claim, "exitCode": process.returncode, "requeue": kill_at is not None}
            if call(f"/v1/workloads/{name}/finish", report)["state"] == "Finished":
                sys.exit(process.returncode)
            process, kill_at = None, None
        elif state == "Evicting" and kill_at is None:
            tell(process, signal.SIGTERM)
            kill_at = time.monotonic() + item["gracePeriodSeconds"]
        elif kill_at is not None and time.monotonic() > kill_at:
            tell(process, signal.SIGKILL)
finally:
    if process is not None:
        tell(process, signal.SIGKILL)

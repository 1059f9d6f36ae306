"""Checks a binary's post-mortems of the staged incidents. Usage: incidents.py USHER SHARED_DIRECTORY"""

import json
import shlex
import subprocess
import sys
import tempfile
from typing import Any

USHER, SHARED = sys.argv[1:]


def run(*words: str, text: str | None = None) -> str:
    return subprocess.run(words, input=text, check=True, stdout=subprocess.PIPE, text=True).stdout


def usher(*words: str) -> Any:
    return json.loads(run(USHER, *words, "-o", "json"))


def examine(incident: str, data: str) -> tuple[list[Any], list[int]]:
    """Gives the episodes, and the records that update an object."""
    run(USHER, "simulate", "-f", "-", "--data", data, text=run(sys.executable, f"{SHARED}/tools/incidents.py", incident))
    episodes = usher("postmortem", "--data", data)["episodes"]
    for proof in (cause["proof"] for episode in episodes for cause in episode["causes"]):
        shown = usher(*shlex.split(proof["command"])[1:])["whatIf"]
        assert {name: shown.get(name, 0) for name in proof["whatIf"]} == proof["whatIf"], proof
    return episodes, [record["seq"] for record in usher("log", "--action", "Update", "--data", data)["items"]]


with tempfile.TemporaryDirectory() as scratch:
    storm, (harmless, mistyped, _restored) = examine("storm", f"{scratch}/storm")
    assert storm[0]["kind"] == "Evictions" and mistyped in storm[0]["causes"][0]["records"], storm[0]
    assert [harmless] in [cause["records"] for cause in storm[0]["cleared"]], storm[0]
    assert all(harmless not in cause["records"] for episode in storm for cause in episode["causes"]), storm

    rack, updates = examine("rack", f"{scratch}/rack")
    assert rack[0]["causes"][0]["records"] == updates[:8], rack[0]
    assert "rack r3 (8 nodes)" in [episode.get("domain") for episode in rack], rack

    starve, _ = examine("starve", f"{scratch}/starve")
    assert (starve[0]["workloads"]["items"], starve[0]["causes"][0]["kind"]) == (["llm/big"], "Policy"), starve[0]
print("The post-mortems name the edit, the rack and the starvation.")

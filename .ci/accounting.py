"""Checks a binary's accounting against the Alibaba trace's own sums. Usage: accounting.py USHER SHARED_DIRECTORY"""

import csv
import json
import math
import subprocess
import sys
import tempfile

USHER, SHARED = sys.argv[1:]

timeline = subprocess.check_output([sys.executable, f"{SHARED}/tools/timeline.py", "alibaba"])
with tempfile.TemporaryDirectory() as data:
    subprocess.check_output([USHER, "simulate", "-f", "-", "--data", data], input=timeline)
    rows = json.loads(subprocess.check_output([USHER, "accounting", "--data", data, "--every=month", "-ojson"]))["rows"]
with open(f"{SHARED}/traces/openb_pod_list_gpuspec33.csv", newline="") as file:
    tasks = list(csv.DictReader(file))

for resource, column, unit in [("nvidia.com/gpu", "num_gpu", 1), ("cpu", "cpu_milli", 1000)]:
    held, lost = (sum(row[name].get(resource, 0) for row in rows) for name in ["resourceHours", "lostResourceHours"])
    seconds = sum(int(it[column]) * max(int(it["deletion_time"]) - int(it["creation_time"]), 1) for it in tasks)
    assert lost > 0 and math.isclose(held - lost, seconds / unit / 3600, rel_tol=1e-12), (resource, held, lost, seconds)
    print(f"{resource}: {held:.3f} hours held, less {lost:.3f} lost, are the trace's {seconds / unit / 3600:.3f}.")

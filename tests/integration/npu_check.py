"""Runs npu_openvino.py traced and untraced, and compares each trace with the driver's own record.

The argument is the folder that holds the built command and software driver.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

INFERENCES = 200
PROGRAM = [sys.executable, str(Path(__file__).with_name("npu_openvino.py")), str(INFERENCES)]
BUILT = Path(sys.argv[1]).resolve()
XPUTRACE = str(BUILT / "xputrace")


def run(folder: str, command: list[str], settings: dict[str, str]) -> list[dict[str, Any]]:
    """Returns what the driver wrote down."""
    truth = Path(folder, "truth.jsonl")
    truth.unlink(missing_ok=True)
    settings = {"NPU": "1", "TRUTH": str(truth), "NPU_CACHE": folder, **settings}
    environment = {f"ZE_SOFTWARE_{name}": value for name, value in settings.items()}
    environment["ZE_ENABLE_ALT_DRIVERS"] = str(BUILT / "libze_software.so")
    done = subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, check=False
    )
    assert done.returncode == 0, done.stderr.decode()
    lines = [json.loads(line) for line in truth.read_text().splitlines()]
    assert [line for line in lines if line["type"] == "violation"] == []
    assert sum(line.get("kind") == "inference" for line in lines) == INFERENCES
    return lines


def check(
    title: str,
    settings: dict[str, str],
    properties: list[str],
    options: list[str],
    has_layers: bool,
) -> None:
    with tempfile.TemporaryDirectory() as folder:
        record = [XPUTRACE, "record", *options, "-o", "trace", "--"]
        run(folder, record + PROGRAM + properties, settings)
        # Whatever the traced run left in the caches, this one must work.
        run(folder, PROGRAM + properties, settings)
        summary = json.loads(
            subprocess.check_output([XPUTRACE, "summary", "--json", "trace"], cwd=folder)
        )
    calls = {row["name"]: row["count"] for row in summary["calls"]}
    (graph,) = summary["npu"]["graphs"]
    assert summary["warnings"] == []
    assert graph["name"].startswith("pixels[1x8] -> scores #"), graph["name"]
    assert (graph["count"], graph["host_bounded"]) == (INFERENCES, 0)
    assert summary["totals"]["pending_commands"] == 0
    assert calls["zeCommandListUpdateMutableCommandsExp"] >= INFERENCES - 1
    assert graph["profiled_inferences"] == (INFERENCES if has_layers else 0)
    layers = sorted(layer["name"] for layer in graph["layers"])
    assert layers == (["rectify", "scores"] if has_layers else [])
    print(f"  ok: {title}: {graph['name']}")


def main() -> None:
    for version in ["1.8", "1.12", "1.18", "1.99"]:
        check(f"version {version}", {"GRAPH_VERSION": version}, [], [], False)
    check("driver extension", {"NPU_DRIVER_EXTENSION": "1"}, [], [], False)
    check("its own profiling", {}, ["PERF_COUNT=YES"], [], True)
    check("--npu-layers, driver's cache", {}, [], ["--npu-layers"], True)
    check("--npu-layers, its own cache", {}, ["CACHE_DIR=cache"], ["--npu-layers"], True)


if __name__ == "__main__":
    main()

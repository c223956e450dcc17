"""Usage: npu_driver_log.py XPUTRACE COMMAND...

Compares a program's trace with the call log that Intel's Linux NPU driver keeps itself. The program
must call from one thread. Without an NPU, set ZE_INTEL_NPU_PLATFORM_OVERRIDE=LUNARLAKE.
"""

import difflib
import os
import re
import subprocess
import sys
import tempfile

XPUTRACE, COMMAND = sys.argv[1], sys.argv[2:]
LOGGING = {"ZE_INTEL_NPU_LOGLEVEL": "INFO"}
# The loader makes these calls itself, or answers them.
OF_LOADER = re.compile(r"zeInit|zel|zeDriverGet(Properties|ExtensionProperties)?$")
# Each function, with its result and the handles that it was given.
Call = tuple[str, bool, dict[str, str]]


def run(command: list[str]) -> tuple[int, list[Call]]:
    done = subprocess.run(command, env=os.environ | LOGGING, capture_output=True, check=False)
    log = done.stderr.decode(errors="replace")
    calls, depth = [], 0
    for entry in re.split(r"NPU_LOG: ", log):
        # It logs both ends of a call. Some of its functions call others.
        depth += bool(re.match(r"\[API(_EXT)?\] .*\)\.\.\n", entry, re.DOTALL))
        if found := re.match(r"\[API(?:_EXT)?\] (\w+)\((.*?)\) = (\d+)", entry, re.DOTALL):
            handles = dict(re.findall(r"\b(h[A-Z]\w+): (0x\w+)", found[2]))
            depth -= 1
            calls += [(found[1], found[3] == "0", handles)] if depth == 0 else []
    return done.returncode, [call for call in calls if not OF_LOADER.match(call[0])]


def recorded(trace: str) -> list[Call]:
    text = subprocess.check_output([XPUTRACE, "print", trace], text=True)
    return [
        (name, result == "ZE_RESULT_SUCCESS", dict(re.findall(r"\b(h[A-Z]\w+)=(0x\w+)", arguments)))
        for name, arguments, result in re.findall(r" (ze\w+)\((.*)\) = (\w+)", text)
        if not OF_LOADER.match(name)
    ]


def outline(calls: list[Call]) -> list[str]:
    return [
        f"{name} {'succeeds' if has_succeeded else 'fails'}" for name, has_succeeded, _ in calls
    ]


def main() -> None:
    status, untraced = run(COMMAND)
    with tempfile.TemporaryDirectory() as folder:
        traced_status, logged = run([XPUTRACE, "record", "-o", f"{folder}/trace", "--", *COMMAND])
        calls = recorded(f"{folder}/trace")
    changes = list(difflib.unified_diff(outline(untraced), outline(calls), n=0, lineterm=""))
    if changes or status != traced_status or not calls:
        sys.exit("\n".join([f"status {status}, traced {traced_status}", *changes]))
    # The traced run's log also has the tracer's own calls.
    rest = iter(logged)
    for call in calls:
        # The driver leaves a few arguments out.
        if not any(seen[:2] == call[:2] and seen[2].items() <= call[2].items() for seen in rest):
            sys.exit(f"the driver's log lacks {call}")
    failures = sum(not has_succeeded for _, has_succeeded, _ in calls)
    print(f"{len(calls)} calls match, with {failures} refusals")


if __name__ == "__main__":
    main()

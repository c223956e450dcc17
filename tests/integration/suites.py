"""Runs each test of piglit, PoCL, pyopencl and CLBlast untraced and traced, and compares them.

A test may fail, as long as it fails alike. Its trace must be complete, and agree with a count of
calls that was taken in the untraced run. Start this through `suites`, which installs the packages.
"""

import argparse
import difflib
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WORK = ROOT / "target" / "suites"
COUNTED = [
    "clCreateBuffer",
    "clCreateKernel",
    "clEnqueueNDRangeKernel",
    "clEnqueueReadBuffer",
    "clEnqueueWriteBuffer",
]
# What differs between any two runs: addresses, temporary names, times and their padding.
NOISE = re.compile(r"0x[0-9a-f]{8,}|tempfile[-_\w]+|in \d+\.\d+s( \([\d:]+\))?|=+")
TEST_SECONDS = 3600
Tests = list[Callable[[], "Test"]]


@dataclass
class Test:
    command: list[str]
    # Matches once for each case, or captures their number.
    cases: str = r"\A"
    folder: Path | None = None


@dataclass
class Run:
    status: int
    output: str
    calls: Counter[str] = field(default_factory=Counter)
    flaws: list[str] = field(default_factory=list, compare=False)
    all_calls: int = field(default=0, compare=False)


def piglit(is_whole: bool) -> Tests:
    home = next(Path("/usr/lib").glob("*/piglit"))
    tester = home / "bin" / "cl-program-tester"
    programs = sorted(set(home.glob("bin/cl-*")) - {tester})
    kernels = [
        path
        for folder in ("tests/cl/program", "generated_tests/cl")
        for path in sorted((home / folder).rglob("*"))
        if path.suffix in (".cl", ".program_test")
    ]
    commands = [[str(path)] for path in programs]
    commands += [[str(tester), str(path)] for path in kernels[:: 1 if is_whole else 3]]
    return [ready(Test(command, r'PIGLIT: {"subtest"')) for command in commands]


def pocl(_is_whole: bool) -> Tests:
    home = WORK / "pocl"
    if not home.exists():
        subprocess.run(["tar", "-xf", "/usr/src/pocl.tar.xz", "-C", WORK], check=True)
        # In place of what its CMake files would make.
        (home / "pocl_opencl.h").write_text('#include <CL/opencl.h>\n#include "poclu.h"\n')
        (home / "config.h").write_text(f'#define SRCDIR "{home}"\n#define BUILDDIR SRCDIR\n')
    flags = ["-w", f"-I{home}", f"-I{home}/poclu", f"-I{home}/include", f"-I{home}/include/hpp"]
    flags += ["-DCL_TARGET_OPENCL_VERSION=300", "-include", "config.h"]
    helpers = home / "libpoclu.so"
    if not helpers.exists():
        sources = list(home.glob("poclu/*.c"))
        subprocess.run(["cc", "-shared", "-fPIC", *flags, *sources, "-o", helpers], check=True)

    def build(source: Path) -> Callable[[], Test]:
        def test() -> Test:
            program = source.with_suffix("")
            if not program.exists():
                compiler = "cc" if source.suffix == ".c" else "c++"
                libraries = [str(helpers), "-lOpenCL", "-lm", "-pthread"]
                subprocess.run([compiler, *flags, source, *libraries, "-o", program], check=True)
            return Test([str(program)], folder=source.parent)

        return test

    # Two need PoCL's build tree, and the last runs an endless kernel.
    unfit = ("test_dlopen", "test_version", "test_infinite_loop")
    patterns = ("runtime/test_*.c", "regression/test_*.c", "regression/test_*.cpp")
    sources = [path for pattern in patterns for path in sorted(home.glob(f"tests/{pattern}"))]
    return [build(source) for source in sources if source.stem not in unfit]


def pyopencl(is_whole: bool) -> Tests:
    examples = Path("/usr/share/doc/python-pyopencl-doc/examples")
    pytest = ["/usr/bin/python3", "-B", str(Path(__file__).resolve().with_name("suites_pytest.py"))]
    # Every file runs. These two take most of the time.
    strides = {} if is_whole else {"test_array": 3, "test_algorithm": 6}
    files = sorted(examples.glob("test_*.py"))
    tests = [[*pytest, str(strides.get(file.stem, 1)), str(file)] for file in files]
    return [ready(Test(command, r"(?m) (?:PASSED|FAILED|XFAIL|XPASS) .*%\]$")) for command in tests]


def clblast(is_whole: bool) -> Tests:
    programs = sorted(Path("/usr/bin").glob("clblast_test_*"))[:: 1 if is_whole else 5]
    return [ready(Test([str(path)], r"(\d+) test\(s\) (?:passed|failed)")) for path in programs]


def ready(test: Test) -> Callable[[], Test]:
    return lambda: test


SUITES = {suite.__name__: suite for suite in (piglit, pocl, pyopencl, clblast)}


def execute(test: Test, folder: Path, variables: dict[str, str]) -> Run:
    # All runs share PoCL's cache of kernels, which lies under HOME.
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(WORK),
        "OCL_ICD_VENDORS": "pocl.icd",
        "POCL_MEMORY_LIMIT": "2",
        "PYOPENCL_NO_CACHE": "1",
        "PYTHONHASHSEED": "0",
    }
    done = subprocess.run(
        ["timeout", "--signal=KILL", str(TEST_SECONDS), "env"]
        + [f"{name}={value}" for name, value in variables.items()]
        + test.command,
        cwd=test.folder or folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    output = (done.stdout + done.stderr).decode(errors="replace").replace(str(folder), "")
    output = re.sub(r"xputrace: recording to .*\n", "", output)
    return Run(done.returncode, NOISE.sub("", output))


def untraced(test: Test) -> Run:
    with tempfile.TemporaryDirectory() as name:
        run = execute(test, Path(name), {"LD_PRELOAD": f"{WORK}/counter.so:libOpenCL.so.1"})
        counts = (test.folder or Path(name)) / "calls.txt"
        if counts.exists():
            for function, count in map(str.split, counts.read_text().splitlines()):
                run.calls[function] += int(count)
            counts.unlink()
        return run


def traced(test: Test, product: Path) -> Run:
    with tempfile.TemporaryDirectory() as name:
        trace = Path(name) / "trace"
        variables = {"LD_PRELOAD": str(product / "libtrace.so"), "XPUTRACE_OUTPUT": str(trace)}
        run = execute(test, Path(name), variables)
        if not trace.exists():
            run.flaws.append("there is no trace")
            return run
        command = [str(product / "xputrace"), "summary", "--json", str(trace)]
        summary = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    run.all_calls, run.flaws = summary["totals"]["calls"], summary["warnings"]
    counted = {row["name"]: row["count"] for row in summary["calls"] if row["name"] in COUNTED}
    # After a signal or an `exec` the trace has no end, and the counter writes nothing either.
    if all(process["exited"] for process in summary["processes"]):
        run.calls.update(counted)
    elif run.status == 0 and not counted:
        run.flaws.append("a file has no end")
    return run


def lines(run: Run) -> list[str]:
    return [f"status {run.status}", f"calls {sorted(run.calls.items())}", *run.output.splitlines()]


def compare(test: Test, product: Path) -> Iterator[tuple[str, int]]:
    """What to add to each column of the table."""
    expected, found = untraced(test), traced(test, product)
    if found != expected:
        # The first run met a cold cache of kernels, and some tests print what a race gave them.
        repeats = [untraced(test), untraced(test)]
        if found not in repeats:
            # Output that varies excuses no other exit status.
            varies = repeats[0] != repeats[1] and found.status in [run.status for run in repeats]
            verdict = "unrepeatable" if varies else "different"
            changes = list(difflib.unified_diff(lines(repeats[0]), lines(found), n=0, lineterm=""))
            print(f"{verdict}: {test.command}", *changes[2:20], sep="\n", file=sys.stderr)
            yield verdict, 1
    if found.flaws:
        print(f"incomplete: {test.command}: {found.flaws}", file=sys.stderr)
        yield "incomplete", 1
    matches = re.finditer(test.cases, expected.output)
    cases = sum(int(match[1]) if match.groups() else 1 for match in matches)
    yield from [("programs", 1), ("cases", max(cases, 1)), ("calls", found.all_calls)]
    yield "failing untraced", expected.status != 0


def cpu_seconds() -> int:
    return round(os.times().children_user + os.times().children_system)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=list(SUITES), help=", ".join(SUITES))
    parser.add_argument("--all", action="store_true", help="not only an evenly spread selection")
    parser.add_argument("--product", type=Path, default=ROOT / "target" / "release")
    options = parser.parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    if not (WORK / "counter.so").exists():
        functions = "".join(f"X({name})" for name in COUNTED)
        counter = [str(ROOT / "tests/clients/call_counter.c"), f"-DFUNCTIONS={functions}"]
        flags = ["-DEVERY_CALLER=1", "-shared", "-fPIC", "-o", str(WORK / "counter.so")]
        subprocess.run(["cc", *counter, *flags], check=True)

    columns = ["programs", "cases", "calls", "failing untraced"]
    columns += ["unrepeatable", "different", "incomplete", "CPU seconds"]
    print("| suite |", " | ".join(columns), "|\n" + "|---" * (len(columns) + 1) + "|")
    has_failed = False
    for suite in options.suites:
        totals = Counter({"CPU seconds": -cpu_seconds()})
        for test in SUITES[suite](options.all):
            totals.update(dict(compare(test(), options.product.resolve())))
        totals["CPU seconds"] += cpu_seconds()
        print(f"| {suite} |", " | ".join(f"{totals[name]:,}" for name in columns), "|", flush=True)
        has_failed |= totals["different"] + totals["incomplete"] > 0 or totals["programs"] == 0
    return has_failed


if __name__ == "__main__":
    sys.exit(main())

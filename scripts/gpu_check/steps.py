"""The steps of a check. Each runs in processes of its own, so none can take another down."""

import importlib.util
import json
import os
import re
import shutil
import sys
import sysconfig
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO

from gpu_check import ROOT, pack, process, recorder
from gpu_check.process import Finished

PASSED, FAILED, SKIPPED, OUT_OF_TIME = "passed", "FAILED", "skipped", "OUT OF TIME"

_USERS_TESTS = "tests/python/test_cuda_tensors.py"
_SANITIZER_TOOLS = ("memcheck", "racecheck", "synccheck")
_SANITIZER_STATUS = 99
_MAX_MESSAGES = 12
_MAX_MESSAGE_LENGTH = 350
# For a benchmark to start and to write its results.
_REPORT_SECONDS = 5


@dataclass(frozen=True)
class Verdict:
    outcome: str
    text: str = ""


@dataclass(frozen=True)
class Check:
    """What the steps work with. All paths are absolute."""

    output: Path
    log: IO[str]
    build_folder: Path
    pack: Path | None
    is_emulator: bool
    pytest_arguments: Sequence[str]
    cases: Sequence[str]
    sets: Path | None

    @property
    def package_folder(self) -> Path:
        return self.build_folder / "package"

    @property
    def is_built(self) -> bool:
        return bool(self._import_folders())

    def run(self, command: Sequence[object], deadline: float, **variables: str) -> Finished:
        folders = [*self._import_folders()[:1], ROOT / "scripts", os.environ.get("PYTHONPATH")]
        environment = {
            **os.environ,
            "PYTHONPATH": os.pathsep.join(map(str, filter(None, folders))),
            "PATH": os.pathsep.join([os.environ["PATH"], sysconfig.get_path("scripts")]),
            "PYTHONUNBUFFERED": "1",
            "PYTHONFAULTHANDLER": "1",
            # The steps fill the cores with processes.
            "OPENBLAS_NUM_THREADS": "1",
            **variables,
        }
        return process.run(command, environment, deadline, self.log)

    def _import_folders(self) -> list[Path]:
        """Where there is an extension for this Python, the newest first."""
        name = f"tulle/_core{sysconfig.get_config_var('EXT_SUFFIX')}"
        found = [f for f in (self.package_folder, ROOT / "python") if (f / name).exists()]
        return sorted(found, key=lambda folder: -(folder / name).stat().st_mtime)


def _cores() -> int:
    return len(os.sched_getaffinity(0))


def _tail(finished: Finished) -> str:
    return "\n".join((finished.output + finished.errors).strip().splitlines()[-15:])


def _outcome(runs: Sequence[Finished]) -> str:
    if any(finished.status for finished in runs):
        return FAILED
    return OUT_OF_TIME if any(finished.status is None for finished in runs) else PASSED


def _toolkits() -> list[str]:
    return [root for root in (os.environ.get("CUDA_HOME"), "/usr/local/cuda") if root]


def _headers_from_wheels() -> Iterator[str]:
    """CMake options for what a minimal toolkit leaves out."""
    wheels = Path(sysconfig.get_path("purelib"), "nvidia")
    for name in ("cuda", "nvrtc", "cusparse"):
        if not any(Path(toolkit, f"include/{name}.h").exists() for toolkit in _toolkits()):
            for header in wheels.glob(f"*/include/{name}.h"):
                yield f"-D{name.upper()}_INCLUDE_DIR={header.parent}"


def build(check: Check, deadline: float) -> Verdict:
    """Puts the package together beside the build, and leaves the source tree as it is."""
    folder, package = check.build_folder, check.package_folder
    options = ["-DTULLE_COPY_EXTENSION=OFF", "-DTULLE_USE_LLVM=OFF", "-DTULLE_USE_CUDA=ON"]
    options += [f"-DPython_EXECUTABLE={sys.executable}", *_headers_from_wheels()]
    options += pack.cmake_options(check.pack) if check.pack else []
    shutil.rmtree(package, ignore_errors=True)
    for command in (
        ["cmake", "-S", ROOT, "-B", folder, "-G", "Ninja", *options],
        ["ninja", "-C", folder, "-j", _cores(), "-k", 0, "_core"],
        ["cmake", "--install", folder, "--component", "python", "--prefix", package],
    ):
        if (finished := check.run(command, deadline)).status != 0:
            errors = re.findall(r"^.*(?:error:|undefined reference).*$", finished.output, re.M)
            return Verdict(_outcome([finished]), "\n".join(errors) or _tail(finished))
    for extension in package.glob("tulle/*.so"):
        extension.touch()
    finished = check.run([sys.executable, "-m", "tulle", "doctor"], deadline)
    return Verdict(PASSED) if finished.status == 0 else Verdict(FAILED, _tail(finished))


def _pytest(
    check: Check,
    prefix: Sequence[object],
    arguments: Sequence[object],
    record: Path,
    deadline: float,
    share: str = "0/1",
) -> Finished:
    command = [*prefix, sys.executable, "-m", "pytest", "-q", "--tb=short"]
    command += ["-p", "gpu_check.recorder", "-p", "no:cacheprovider"]
    command += ["--continue-on-collection-errors", *arguments]
    variables = {recorder.RECORD_VARIABLE: str(record), recorder.SHARE_VARIABLE: share}
    # Plugins that happen to be installed on the host take seconds to load.
    return check.run(command, deadline, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", **variables)


def describe_tests(records: dict[str, recorder.Record]) -> str:
    """The counts, and the failures by their message."""
    counts = Counter(record.outcome for record in records.values())
    lines = [", ".join(f"{count} {outcome}" for outcome, count in counts.items()) or "No test ran."]
    alike = defaultdict(list)
    for test, record in records.items():
        if record.outcome != "passed":
            key = re.sub(r"\d+", "", record.message.partition("\n")[0])
            alike[record.outcome, key].append(test)
    ranked = sorted(alike.items(), key=lambda item: (item[0][0] == "skipped", -len(item[1])))
    for (outcome, _), tests in ranked[:_MAX_MESSAGES]:
        message = " ".join(records[tests[0]].message.split())[:_MAX_MESSAGE_LENGTH]
        first = "" if outcome == "skipped" else f", first {tests[0].rpartition('/')[2]}"
        lines.append(f"{len(tests)} {outcome}{first}: {message}")
    return "\n".join(lines)


def _judge_tests(runs: Sequence[Finished], records: dict[str, recorder.Record]) -> Verdict:
    outcomes = {record.outcome for record in records.values()}
    text = describe_tests(records)
    if not records:
        text += "\n" + _tail(runs[0])
    # Tests that all skip have shown nothing about the GPU.
    is_failed = "failed" in outcomes or outcomes == {"skipped"}
    return Verdict(FAILED if is_failed else _outcome(runs), text)


def _run_tests(check: Check, name: str, chosen: Sequence[str], deadline: float) -> Verdict:
    arguments: list[object] = [*chosen]
    if importlib.util.find_spec("xdist"):
        arguments += ["-p", "xdist.plugin", "-n", _cores(), "--dist=worksteal"]
    with tempfile.TemporaryDirectory() as folder:
        record = Path(folder, "record")
        finished = _pytest(check, [], [*arguments, *check.pytest_arguments], record, deadline)
        records = recorder.read(record)
    by_test = {test: asdict(record) for test, record in records.items()}
    (check.output / f"{name}.json").write_text(json.dumps(by_test, indent=1))
    return _judge_tests([finished], records)


def users(check: Check, deadline: float) -> Verdict:
    if check.is_emulator:
        return Verdict(SKIPPED, "PyTorch's CUDA tensors need a GPU.")
    return _run_tests(check, "users", ["-m", "gpu", _USERS_TESTS], deadline)


def tests(check: Check, deadline: float) -> Verdict:
    return _run_tests(check, "tests", ["-m", "gpu or nvrtc", f"--ignore={_USERS_TESTS}"], deadline)


def _find_sanitizer() -> str | None:
    folders = [os.environ["PATH"], *(f"{toolkit}/bin" for toolkit in _toolkits())]
    return shutil.which("compute-sanitizer", path=os.pathsep.join(folders))


def _sanitize(check: Check, program: str, tool: str, deadline: float) -> Verdict:
    prefix = [program, "--tool", tool, "--error-exitcode", _SANITIZER_STATUS]
    # Tulle checks the status of its calls itself, and some tests provoke errors.
    prefix += ["--report-api-errors", "no", "--launch-timeout", 120, "--print-limit", 20]
    prefix += ["--show-backtrace", "device"]
    shares = max(1, _cores() // 4)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(shares) as threads:
        record = Path(folder, "record")

        def run(share: int) -> Finished:
            arguments = ["-m", "sanitizer"]
            return _pytest(check, prefix, arguments, record, deadline, f"{share}/{shares}")

        runs = list(threads.map(run, range(shares)))
        verdict = _judge_tests(runs, recorder.read(record))
    lines = [f"{tool}: {verdict.text}"]
    for finished in runs:
        said = re.findall(r"========= +(\S.*)", finished.output + finished.errors)
        findings = [
            line for line in said if not re.match(r"COMPUTE-SANITIZER|\w+ SUMMARY: 0", line)
        ]
        if findings and finished.status != 0:
            return Verdict(FAILED, "\n".join(lines + findings[:6]))
    return Verdict(verdict.outcome, lines[0])


def sanitizer(check: Check, deadline: float) -> Verdict:
    if check.is_emulator:
        return Verdict(SKIPPED, "compute-sanitizer needs a GPU.")
    if (program := _find_sanitizer()) is None:
        return Verdict(SKIPPED, "compute-sanitizer was not found.")
    with ThreadPoolExecutor(len(_SANITIZER_TOOLS)) as threads:
        started = [threads.submit(_sanitize, check, program, t, deadline) for t in _SANITIZER_TOOLS]
    verdicts = [future.result() for future in started]
    worst = min((verdict.outcome for verdict in verdicts), key=[FAILED, OUT_OF_TIME, PASSED].index)
    return Verdict(worst, "\n".join(verdict.text for verdict in verdicts))


def _benchmark(check: Check, name: str, options: Sequence[object], deadline: float) -> Verdict:
    command: list[object] = [sys.executable, "-m", "benchmarks", f"gpu_{name}", *options]
    if check.pack and any(check.pack.glob("matrices/*/*")):
        command += ["--data", check.pack / "matrices"]
    command += [f"--case={case}" for case in check.cases]
    command += ["--json", check.output / f"{name}.json"]
    command += ["--seconds", max(1, int(deadline - time.monotonic()) - _REPORT_SECONDS)]
    finished = check.run(command, deadline)
    (check.output / f"{name}.md").write_text(finished.output)
    # The summary lies between the title and the matrices. Padding would take up half of it.
    text = "\n\n".join(finished.output.split("\n\n")[2:]).partition("### ")[0]
    text = re.sub(r" {2,}|(?<=---)-+", lambda run: " " if " " in run[0] else "", text)
    text = re.sub(r"\n(?=\n)", "", text).strip()
    return Verdict(_outcome([finished]), text or _tail(finished))


def race(check: Check, deadline: float) -> Verdict:
    return _benchmark(check, "race", [], deadline)


def operators(check: Check, deadline: float) -> Verdict:
    return _benchmark(check, "operators", ["--tiny"] if check.is_emulator else [], deadline)


def sweep(check: Check, deadline: float) -> Verdict:
    return _benchmark(check, "sweep", ["--sets", check.sets] if check.sets else [], deadline)


# In the order in which they run, which is that of their importance, with the seconds of each.
STEPS: dict[str, tuple[Callable[[Check, float], Verdict], int]] = {
    "build": (build, 200),
    "users": (users, 50),
    "race": (race, 70),
    "operators": (operators, 50),
    "tests": (tests, 100),
    "sanitizer": (sanitizer, 50),
    "sweep": (sweep, 40),
}

"""Builds Tulle on a GPU host, tests it, races it against cuSPARSE, and sweeps its schedules."""

import argparse
import json
import shlex
import signal
import sys
import time
import traceback
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmarks.gpu.driver import Driver
from benchmarks.gpu.library import UnavailableError
from gpu_check import ROOT, pack
from gpu_check.process import shorten
from gpu_check.steps import FAILED, OUT_OF_TIME, SKIPPED, STEPS, Check, Verdict

MAX_SUMMARY_LENGTH = 9_500


@dataclass(frozen=True)
class Report:
    step: str
    outcome: str
    seconds: float
    text: str

    @property
    def is_bad(self) -> bool:
        return self.outcome in (FAILED, OUT_OF_TIME)


def _step_names(text: str) -> list[str]:
    names = text.split(",")
    if unknown := [name for name in names if name not in STEPS]:
        raise argparse.ArgumentTypeError(f"unknown step '{unknown[0]}' (valid: {', '.join(STEPS)})")
    return names


def _limit(text: str) -> tuple[str, int]:
    name, _, seconds = text.partition("=")
    if name not in [*STEPS, "all"] or not seconds.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a step or 'all', as in race=60, not '{text}'")
    return name, int(seconds)


def _path(text: str) -> Path:
    return Path(text).resolve()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="gpu-check", description=__doc__, allow_abbrev=False)
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument("output", nargs="?", type=_path, metavar="OUTDIR", help="for the results")
    mode.add_argument(
        "--pack", type=_path, metavar="DIR", help="only gather headers and $TULLE_DATA's matrices"
    )
    add = parser.add_argument
    add("--from", dest="source", type=_path, metavar="DIR", help="what --pack made")
    add("--steps", type=_step_names, default=list(STEPS), help=f"some of {','.join(STEPS)}")
    limits = ", ".join(f"{name}={seconds}" for name, (_, seconds) in STEPS.items())
    add(
        "--limit",
        action="append",
        default=[],
        type=_limit,
        metavar="STEP=SECONDS",
        help=f"may be repeated (default: {limits}; all is their sum)",
    )
    add("--case", action="append", default=[], help="race and sweep only this; may be repeated")
    add("--sets", type=_path, metavar="FILE", help="JSON with the parameters to sweep")
    add("--pytest", type=shlex.split, default=[], metavar="WORDS", help="as in --pytest='-k spmm'")
    add("--build-dir", type=_path, default=ROOT / "build/gpu-check", metavar="DIR")
    return parser


def summarize(device: str, reports: list[Report]) -> str:
    """Failures first. The steps share the room, and one that needs less leaves it to the others."""
    headline = f"Ran on {device}.\n" + ", ".join(
        f"{report.step} {report.outcome} ({report.seconds:.0f} s)" for report in reports
    )
    sections = {r: f"\n\n== {r.step}: {r.outcome}\n{r.text}" for r in reports if r.text}
    room = MAX_SUMMARY_LENGTH - len(headline)
    for done, report in enumerate(sorted(sections, key=lambda report: len(report.text))):
        sections[report] = shorten(sections[report], room // (len(sections) - done))
        room -= len(sections[report])
    return headline + "".join(sections[r] for r in sorted(sections, key=lambda r: not r.is_bad))


def _run_step(name: str, check: Check, deadline: float, has_device: bool) -> Verdict:
    if time.monotonic() >= deadline:
        return Verdict(OUT_OF_TIME, "No time was left to start it.")
    if name != "build" and not has_device:
        return Verdict(FAILED, "There is no GPU. To rehearse: scripts/test --emulate -- COMMAND")
    if name != "build" and not check.is_built:
        return Verdict(SKIPPED, "Tulle is not built.")
    try:
        return STEPS[name][0](check, deadline)
    except Exception:
        return Verdict(FAILED, traceback.format_exc())


def run_check(arguments: argparse.Namespace) -> int:
    limits = {name: seconds for name, (_, seconds) in STEPS.items()}
    limits |= dict(arguments.limit)
    chosen = [name for name in STEPS if name in arguments.steps]
    due = time.monotonic()
    end = due + limits.get("all", sum(limits[name] for name in chosen))
    try:
        driver = Driver()
        device = driver.description
    except UnavailableError as error:
        driver, device = None, f"no GPU ({error})"

    output = arguments.output
    output.mkdir(parents=True, exist_ok=True)
    for name in STEPS:  # The results of an earlier run must not pass for new.
        for suffix in ("json", "md"):
            (output / f"{name}.{suffix}").unlink(missing_ok=True)
    reports: list[Report] = []
    with (output / "gpu-check.log").open("w") as log:
        check = Check(
            output=output,
            log=log,
            build_folder=arguments.build_dir,
            pack=arguments.source,
            is_emulator=bool(driver and driver.is_emulator),
            pytest_arguments=arguments.pytest,
            cases=arguments.case,
            sets=arguments.sets,
        )
        for name in chosen:
            print(f"==> {name}", file=sys.stderr, flush=True)
            log.write(f"==> {name}, on {device}\n")
            started = time.monotonic()
            due += limits[name]  # So a step also gets what the earlier ones have left.
            verdict = _run_step(name, check, min(end, due), bool(driver))
            reports.append(Report(name, verdict.outcome, time.monotonic() - started, verdict.text))
            summary = {"device": device, "steps": list(map(asdict, reports))}
            (output / "summary.json").write_text(json.dumps(summary, indent=1))
    print(summarize(device, reports))
    return int(any(report.is_bad for report in reports) or not check.is_built)


def main() -> int:
    parser = _parser()
    arguments = parser.parse_args()
    if arguments.source and not pack.is_pack(arguments.source):
        parser.error(f"--from: {arguments.source} was not made by --pack")
    if arguments.sets and not arguments.sets.is_file():
        parser.error(f"--sets: {arguments.sets} is not a file")
    # By unwinding, so that the processes of the step under way end too.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        if arguments.output:
            return run_check(arguments)
        pack.pack(arguments.pack)
    except (OSError, ValueError) as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())

"""The race of `tulle bench` on pruned layers, graphs and scientific matrices."""

from collections.abc import Iterator, Sequence

import tulle
from benchmarks.options import Options
from benchmarks.race import Section
from benchmarks.suites import chart
from tulle._cli.bench import report
from tulle._cli.bench.kernels import ALLOCATING, PREPARED, RAW, UNTUNED_WAYS
from tulle._cli.bench.markdown import ratio, table
from tulle._cli.bench.peak import Peak, measure_peak
from tulle._cli.bench.peers import Peers
from tulle._cli.bench.race import Suite, run_suites


def with_worst(suite: Suite) -> str:
    return f"{ratio(suite.speedup())} ({ratio(suite.worst.speedup() if suite.worst else None)})"


def overview(suites: Sequence[Suite], peers: Peers, peak: Peak) -> str:
    """The two tables of docs/benchmarks.md: over the best peer, and over each one."""
    names = report.raced(suites, peers)
    best, each = [], []
    for suite in suites:
        case, prepared = f"`{suite.case.name}`", suite.led_by(PREPARED)
        speedups = [with_worst(suite.led_by(way)) for way in (PREPARED, ALLOCATING, RAW)]
        rate = [f"{prepared.gflops:.1f}", f"{prepared.gflops / peak.gflops:.0%}"]
        best.append([case, *speedups, *rate])
        each.append([case, *(ratio(prepared.speedup(name)) for name in names)])
    header = ["Case", "Prepared", "Allocating", "Raw CSR", "GFLOP/s", "Of peak"]
    titles = ["Case", *map(report.peer_title, names)]
    return f"### Overview\n\n{table(header, best)}\n\n{table(titles, each)}"


def products(options: Options) -> Iterator[Section]:
    chosen, rounds = list(options.products()), options.pace.rounds
    peers = Peers(tulle.get_num_threads())
    peak = measure_peak(rounds)
    suites = []
    for files, cases in chosen:
        suites += run_suites(files, cases, peers, UNTUNED_WAYS, rounds, options.tune)
        peak = max(peak, measure_peak(rounds))
    figures = {"tune_seconds": options.tune, **report.as_json(suites, peers, peak)}
    yield Section(report.as_markdown(suites, peers, peak), figures)
    yield Section(overview(suites, peers, peak))
    if options.plot:
        chart.draw(figures, options.plot)

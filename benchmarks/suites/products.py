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
from tulle._cli.bench.race import Series, run_series


def with_worst(series: Series) -> str:
    return f"{ratio(series.speedup())} ({ratio(series.worst.speedup() if series.worst else None)})"


def overview(all_series: Sequence[Series], peers: Peers, peak: Peak) -> str:
    """The two tables of docs/benchmarks.md: over the best peer, and over each one."""
    names = report.raced(all_series, peers)
    best, each = [], []
    for series in all_series:
        case, prepared = f"`{series.case.name}`", series.led_by(PREPARED)
        speedups = [with_worst(series.led_by(way)) for way in (PREPARED, ALLOCATING, RAW)]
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
    all_series = []
    for files, cases in chosen:
        all_series += run_series(files, cases, peers, UNTUNED_WAYS, rounds, options.tune)
        peak = max(peak, measure_peak(rounds))
    figures = {"tune_seconds": options.tune, **report.as_json(all_series, peers, peak)}
    yield Section(report.as_markdown(all_series, peers, peak), figures)
    yield Section(overview(all_series, peers, peak))
    if options.plot:
        chart.draw(figures, options.plot)

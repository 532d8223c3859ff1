"""The sets of schedule parameters that the sweep tries, beside the default schedule.

lanes: threads across columns. ways: threads that share a row's entries. rows: rows per block.
unroll: entries in flight per thread. segment: the length that long rows are cut to, or 0.
stage: whether a row's entries go through shared memory. columns: those that each thread sums, or 0
for lanes across them. What a set leaves out keeps its default.
"""

from itertools import product


def expand(*entries: dict[str, int | list[int]]) -> list[dict[str, int]]:
    """A list in place of a value stands for one set with each of its values."""
    return [
        dict(zip(entry, values, strict=True))
        for entry in entries
        for values in product(*(v if isinstance(v, list) else [v] for v in entry.values()))
    ]


_PRUNED_WIDE = expand(
    {"lanes": [8, 16, 32], "ways": [1, 2, 4]},
    {"lanes": 64, "ways": 1},
    {"rows": [2, 4, 16]},
    {"unroll": [2, 4, 8]},
    {"stage": [0, 1]},
    {"segment": [0, 128]},
)
_GRAPH_COMMON = expand(
    {"segment": [0, 64, 128, 256, 512, 1024]},
    {"rows": [4, 8, 16, 32]},
    {"unroll": [1, 2, 4, 8]},
    {"stage": [0, 1]},
)
_VECTOR = expand({"ways": [1, 2, 4, 8, 16, 32], "segment": [0, 256]}, {"unroll": [1, 2, 4]})

SETS = {
    "linear-256": _PRUNED_WIDE,
    "linear-32": expand(
        {"lanes": 8, "ways": [1, 2, 4], "unroll": [2, 4, 8]},
        {"lanes": 4, "ways": [4, 8]},
        {"rows": [2, 4, 8, 16]},
        {"segment": [0, 64]},
    ),
    "linear-1": expand({"ways": [8, 16, 32], "unroll": [1, 4]}, {"rows": [2, 4, 8]}),
    "spmm-256": _PRUNED_WIDE,
    "graph-128": expand({"lanes": [8, 16], "ways": [1, 2]}, *_GRAPH_COMMON),
    "graph-32": expand({"lanes": 8, "ways": [1, 2, 4]}, {"lanes": 4, "ways": 2}, *_GRAPH_COMMON),
    "graph-1": _VECTOR,
    "science-1": _VECTOR,
}

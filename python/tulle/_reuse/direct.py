"""The steps of a lineage that matrices run themselves, such as a product into `out`.

Each is written as a graph of one node, whose operator the graph's table does not have.
"""

from __future__ import annotations

from collections.abc import Sequence

from tulle import _arrays as arrays
from tulle._dtypes import number_type
from tulle._jit.alignment import Join
from tulle._jit.graph import INPUT, Attributes, Listing, Node, Ref, Spec
from tulle._matrix.product import Options

ALIGN = "align_matrices"
TRANSPOSE = "transpose_matrix"
PRODUCT = "matmul_into"

# Of alpha and beta, which the product converts itself.
_FACTOR = Spec("number", (), "float64")


def _one_node(operator: str, inputs: Sequence[Spec], attributes: Attributes = ()) -> Listing:
    operands = tuple((INPUT, position) for position in range(len(inputs)))
    return Listing(tuple(inputs), (Node(operator, operands, attributes),), ((0, 0),))


def transposing(matrix: Spec) -> Listing:
    return _one_node(TRANSPOSE, [matrix])


def aligning(first: Spec, second: Spec, join: Join, side: int, entries: int) -> Listing:
    """Gives the matrix `side` of the two of `alignment.aligned`, which has so many entries."""
    return _one_node(
        ALIGN, [first, second], (("join", tuple(join)), ("side", side), ("entries", entries))
    )


def _alignment_of(graph: Listing) -> Spec | None:
    match [spec.kind for spec in graph.inputs], dict(graph.nodes[0].attributes):
        case ["matrix", "matrix"], {
            "join": (bool(a), bool(b), bool(c)),
            "side": 0 | 1 as side,
            "entries": int(count),
        }:
            first, second = graph.inputs
            if count >= 0 and graph == aligning(first, second, Join(a, b, c), side, count):
                dtype = number_type(graph.inputs[side].entries)
                return Spec("matrix", first.shape[:: -1 if a else 1], dtype, count)
    return None


def multiplying(
    matrix: Spec, on_right: bool, dense: Spec, out: Spec, reads_out: bool, options: Options
) -> Listing:
    """Its inputs are the matrix, the dense operand, alpha, beta and, if it is read, the old out."""
    inputs = [matrix, dense, _FACTOR, _FACTOR, *[out] * reads_out]
    attributes = {"on_right": on_right, "dtype": out.dtype, **options.attributes()}
    return _one_node(PRODUCT, inputs, tuple(attributes.items()))


def is_direct(graph: Listing) -> bool:
    return len(graph.nodes) == 1 and graph.nodes[0].operator in (ALIGN, TRANSPOSE, PRODUCT)


def result_of(graph: Listing) -> Spec:
    if numbers := _alignment_of(graph):
        return numbers
    kinds = [spec.kind for spec in graph.inputs]
    if kinds == ["matrix"] and graph == transposing(graph.inputs[0]):
        return graph.inputs[0]._replace(shape=graph.inputs[0].shape[::-1])
    if kinds[:2] == ["matrix", "array"] and graph.inputs[1].shape:
        matrix, dense = graph.inputs[:2]
        attributes = dict(graph.nodes[0].attributes)
        on_right = bool(attributes.get("on_right"))
        axis = max(len(dense.shape) - (1 if on_right else 2), 0)
        shape = (*dense.shape[:axis], matrix.shape[on_right], *dense.shape[axis + 1 :])
        out = Spec("array", shape, arrays.dtype_name(attributes.get("dtype"), "dtype"))
        if graph == multiplying(
            matrix, on_right, dense, out, len(kinds) == 5, Options.among(attributes)
        ):
            return out
    raise ValueError(f"{graph.nodes[0].operator} has the wrong operands or attributes")


def specs_of(graph: Listing) -> dict[Ref, Spec]:
    """Those of all its values, also for these steps."""
    if not is_direct(graph):
        return graph.built().specs()
    inputs = {(INPUT, position): spec for position, spec in enumerate(graph.inputs)}
    return {**inputs, (0, 0): result_of(graph)}

"""Inputs for the commands that take an ONNX model."""

import argparse
import itertools
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import tulle
from tulle._arrays import numpy_dtype
from tulle._cli.text import positive

Inputs = dict[str, Any]

# Of a free axis other than the first, which has the length 1.
_USUAL_LENGTH = 128
# A length that is a sum of others is looked for among so many axes.
_MOST_SUMS = 6


def is_model(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


def _length(text: str) -> tuple[str, int]:
    name, _, number = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(f"expected NAME=NUMBER, but got '{text}'")
    return name, 0 if number == "0" else positive(number)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("for an ONNX model").add_mutually_exclusive_group()
    group.add_argument(
        "--length",
        action="append",
        type=_length,
        metavar="AXIS=N",
        help="of a free axis in the example; may be repeated "
        f"(default: 1 for the first axis of an input, and {_USUAL_LENGTH} for the others)",
    )
    group.add_argument("--inputs", type=Path, metavar="FILE.npz", help="the example, by name")


def refuse_unused(arguments: argparse.Namespace, defaults: Mapping[str, object], kind: str) -> None:
    """For the options that mean nothing for this kind of file."""
    for name, default in defaults.items():
        if getattr(arguments, name) != default:
            raise ValueError(f"--{name} does not apply to {kind}")


def load(path: Path, target: str) -> Any:
    try:
        return tulle.onnx.load(path, target)
    except ModuleNotFoundError as absence:
        raise ValueError(absence) from None


def random_array(shape: Any, dtype: str) -> Any:
    """Integers are ones, which suits both tokens and their mask."""
    kind = numpy_dtype(dtype)
    if kind.kind in "biu":
        return np.ones(shape, kind)
    return np.asarray(np.random.default_rng(0).standard_normal(shape)).astype(kind)


def _made_up(model: Any, given: Mapping[str, int]) -> Iterator[Inputs]:
    """The first has the usual lengths. In the others one is a sum, as in a decoder's mask."""
    shapes = {}
    lengths: dict[str, int] = {}
    for name, _, shape in model.inputs:
        if shape is None:
            raise ValueError(f"the input {name!r} has no shape; give an example with --inputs")
        shapes[name] = [f"{name}_{axis}" if n is None else n for axis, n in enumerate(shape)]
        for axis, length in enumerate(shapes[name]):
            if isinstance(length, str):
                lengths.setdefault(length, given.get(length, _USUAL_LENGTH if axis else 1))
    if unknown := given.keys() - lengths.keys():
        known = ", ".join(map(repr, lengths)) or "none"
        raise ValueError(f"the model has no free axis {min(unknown)!r}; it has {known}")
    first = list(lengths)[:_MOST_SUMS]
    sums = sorted({lengths[a] + lengths[b] for a, b in itertools.combinations(first, 2)})
    others = [lengths | {name: n} for n in sums[::-1] for name in first if name not in given]
    for trial in (lengths, *others):
        yield {
            name: random_array([trial.get(n, n) for n in shapes[name]], dtype)
            for name, dtype, _ in model.inputs
        }


def example(model: Any, arguments: argparse.Namespace, attempt: Callable[..., object]) -> Inputs:
    """The first inputs with which `attempt` does not fail."""
    if arguments.inputs is not None:
        if not zipfile.is_zipfile(arguments.inputs):
            raise ValueError(f"{arguments.inputs}: there is no such .npz file")
        trials: Iterator[Inputs] = iter([dict(np.load(arguments.inputs))])
    elif steering := [x.name for x in model.inputs if x.name in model._network.needed]:
        raise ValueError(f"the input {steering[0]!r} steers shapes; give an example with --inputs")
    else:
        trials = _made_up(model, dict(arguments.length or ()))
    mistakes = []
    for inputs in trials:
        try:
            attempt(**inputs)
            return inputs
        except tulle.error.ValueError as mistake:
            mistakes.append(mistake)
    raise mistakes[0]

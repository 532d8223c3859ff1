"""Borders around a tensor."""

from __future__ import annotations

from collections.abc import Sequence

from tulle import _core, _expect, error
from tulle._te import coerce
from tulle._te.coerce import ExprLike, Size
from tulle.tensor import Tensor, _tensor


def pad(
    data: Tensor,
    pad_before: Sequence[Size],
    pad_after: Sequence[Size] | None = None,
    pad_value: ExprLike = 0.0,
    name: str = "PadInput",
) -> Tensor:
    """`data` surrounded by `pad_value`. By default `pad_after` is `pad_before`."""
    x, widths = _checked("pad", data, pad_before, pad_after)
    if isinstance(pad_value, coerce.Operand):
        value = coerce.scalar(pad_value, "pad: pad_value")
    else:
        value = coerce.constant(pad_value, data.dtype, "pad: pad_value")
    values = [_core.Ends(value, value)] * len(widths)
    label = _expect.text(name, "pad: name")
    return Tensor(_core.pad(x, widths, _core.PadMode.constant, values, label))


def mirror_pad(
    data: Tensor,
    pad_before: Sequence[Size],
    pad_after: Sequence[Size] | None = None,
    mode: str = "SYMMETRIC",
    name: str = "MirrorPadInput",
) -> Tensor:
    """`data` surrounded by its mirror images, which leave its edges out if `mode` is "REFLECT"."""
    x, widths = _checked("mirror_pad", data, pad_before, pad_after)
    reflects = _expect.choice(mode, ("SYMMETRIC", "REFLECT"), "mirror_pad: mode") == "REFLECT"
    kind = _core.PadMode.reflect if reflects else _core.PadMode.symmetric
    return Tensor(_core.pad(x, widths, kind, [], _expect.text(name, "mirror_pad: name")))


def _checked(
    user: str, data: Tensor, before: object, after: object
) -> tuple[_core.Tensor, list[_core.Ends]]:
    x = _tensor(data, f"{user}: data")

    def widths(given: object, where: str) -> list[_core.Expr]:
        found = [coerce.size(*width) for width in _expect.each(given, where)]
        if len(found) != len(data.shape):
            raise error.ValueError(
                f"{where} must have a width for each of {len(data.shape)} axes, "
                f"but has {len(found)}"
            )
        return found

    first = widths(before, f"{user}: pad_before")
    last = first if after is None else widths(after, f"{user}: pad_after")
    return x, list(map(_core.Ends, first, last))

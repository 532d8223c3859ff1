"""`tulle.torch.accelerate`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator

from torch import nn

from tulle import _expect
from tulle.torch._report import Decision, Report, written


def _swapped(model: nn.Module) -> Iterator[Decision]:
    from torch_geometric.nn import MessagePassing

    from tulle.torch._geometric import LAYERS, obstacle

    for name, layer in model.named_modules():
        kind = type(layer)
        if kind in LAYERS.values():
            yield Decision(name, True, kind.__name__)
        elif kind in LAYERS:
            if (reason := obstacle(layer)) is None:
                layer.__class__ = LAYERS[kind]
            yield Decision(name, reason is None, reason or kind.__name__)
        elif isinstance(layer, MessagePassing):
            yield Decision(name, False, f"Tulle has no {kind.__module__}.{kind.__qualname__}")


def accelerate(model: nn.Module, *, report: Callable[[Report], object] | None = print) -> nn.Module:
    """Makes the layers of PyTorch Geometric in a model run on Tulle, and returns the model.

    Those are `GCNConv`, `SAGEConv`, `GINConv`, `GATConv`, `GATv2Conv` and `TransformerConv`. They
    keep their arguments, parameters and `state_dict`. `report` is called with what was done.
    """
    _expect.instance(model, nn.Module, "accelerate: model", "an nn.Module")
    if report is not None:
        _expect.function(report, "accelerate: report")
    # Without that package, no model can have its layers.
    decisions = list(_swapped(model)) if "torch_geometric" in sys.modules else []
    if report is not None:
        left = {name: reason for name, is_swapped, reason in decisions if not is_swapped}
        report(written("accelerate", decisions, "graph layers", left, {}))
    return model

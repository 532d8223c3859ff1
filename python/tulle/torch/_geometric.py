"""PyTorch Geometric's layers, with their passing of messages written in Tulle's operators.

Each is a subclass that adds no state, so a layer becomes one by a change of its class.
"""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch_geometric
from torch import Tensor
from torch.nn import functional
from torch_geometric import nn as original
from torch_geometric import utils
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from tulle import error, ops
from tulle._dispatch.detect import is_compiling, is_recording
from tulle._jit.trace import current, traceable
from tulle.torch._graph import Graph, Scaling, graph_for

_REDUCTIONS = {
    original.aggr.SumAggregation: "sum",
    original.aggr.MeanAggregation: "mean",
    original.aggr.MaxAggregation: "max",
    original.aggr.MinAggregation: "min",
}
_STEPS = ("propagate", "message", "aggregate", "message_and_aggregate", "edge_update")
_HOOKS = [f"_{step}_forward_{kind}" for step in _STEPS for kind in ("pre_hooks", "hooks")]


def _has_hooks(module: Any) -> bool:
    names = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
    return any(getattr(module, name) for name in names)


def obstacle(layer: Any) -> str | None:
    """What keeps a layer from running on Tulle, whatever it is given."""
    if type(layer.aggr_module) not in _REDUCTIONS:
        return f"its aggregation is {type(layer.aggr_module).__name__}"
    if isinstance(layer, original.GCNConv) and _REDUCTIONS[type(layer.aggr_module)] != "sum":
        return "it is a GCNConv that takes no sum"
    if layer.flow != "source_to_target":
        return f"its flow is {layer.flow}"
    if layer.node_dim not in (0, -2):
        return f"its node_dim is {layer.node_dim}"
    if any(getattr(layer, name) for name in _HOOKS) or _has_hooks(layer.aggr_module):
        return "it has hooks on its messages"
    if not vars(layer).keys().isdisjoint(("message", "aggregate", "update", "edge_update")):
        return "a step of its messages has been replaced"
    return "its messages are being explained" if layer.explain else None


def _pair(x: Any) -> tuple[Any, Any]:
    return (x[0], x[1]) if isinstance(x, (tuple, list)) else (x, x)


def _takes_call(layer: Any, x: Any, edge_index: Any, wants_weights: Any = None) -> bool:
    """A tracer must see the graph as data, and so gets PyTorch Geometric's own code."""
    if is_compiling() or is_recording() or torch._C._are_functorch_transforms_active():
        return False
    if getattr(edge_index, "is_meta", False):
        return False
    reason = obstacle(layer)
    if not (isinstance(edge_index, Tensor) and edge_index.layout == torch.strided):
        reason = "its graph is a sparse matrix, and no edge_index"
    elif not all(y is None or (y.ndim == 2 and y.is_floating_point()) for y in _pair(x)):
        reason = "its features are no floating matrix"
    elif wants_weights is not None:
        reason = "it is asked for its attention weights"
    if reason is not None:
        warnings.warn(f"{layer} runs without Tulle: {reason}", stacklevel=2)
    return reason is None


def _graph(
    layer: Any, x: Any, edge_index: Any, size: Any = None, loops: bool = False
) -> tuple[Graph, bool]:
    """Also tells whether the layer has met it before."""
    if isinstance(edge_index, torch_geometric.EdgeIndex):
        pairs = zip(edge_index.sparse_size(), size or (None, None), strict=True)
        size, edge_index = [b if a is None else a for a, b in pairs], edge_index.as_tensor()
    counts: list[int] = []
    for noun, features, stated in zip(
        ("sources", "targets"), _pair(x), size or (None, None), strict=True
    ):
        if features is not None and stated not in (None, len(features)):
            raise error.ValueError(
                f"{layer}: the graph has {stated} {noun}, but their features have "
                f"{len(features)} rows"
            )
        unstated = counts[0] if features is None else len(features)
        counts.append(unstated if stated is None else int(stated))
    try:
        return graph_for(layer, edge_index, (counts[0], counts[1]), loops)
    except (error.ValueError, error.TypeError) as cause:
        raise type(cause)(f"{layer}: {cause}") from None


def _check_edges(layer: Any, name: str, values: Tensor | None, edge_index: Tensor) -> None:
    if values is not None and values.shape[:1] != edge_index.shape[1:]:
        raise error.ValueError(
            f"{layer}: {name} must have a row for each edge of edge_index, which has shape "
            f"{list(edge_index.shape)}, but has shape {list(values.shape)}"
        )


@traceable
def _fused(function: Callable[..., Any], *operands: Any) -> Any:
    """Runs a function of Tulle's operators as one graph."""
    return function(*(x if x is None else current().lift(x, "a tensor") for x in operands))


def _name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _gathering(layer: Any, x: Tensor, graph: Graph, recurs: bool) -> Callable[[Any], Any]:
    """A function for a trace, which reduces the features of each node's sources."""
    reduce = _REDUCTIONS[type(layer.aggr_module)]
    if reduce in ("sum", "mean"):
        summed = graph.summing("sum" if reduce == "sum" else "mean", None, x, recurs)
        return lambda own: ops.astype(summed(own), own.dtype)

    def extreme(own: Any) -> Any:
        source, target = graph.ends.traced()
        return target.reduced(source.spread(own), reduce)

    return extreme


class _Accelerated:
    def _set_jittable_templates(self, *arguments: Any, **named: Any) -> None:
        """A copy calls this to generate its class's `propagate`, which must be the original's."""
        own: Any = type(self)
        self.__class__ = own.__bases__[1]
        try:
            self._set_jittable_templates(*arguments, **named)
        finally:
            self.__class__ = own


class GCNConv(_Accelerated, original.GCNConv):  # type: ignore[misc]
    def _edges(self, x: Tensor, edge_index: Tensor, weights: Any) -> tuple[Any, Any, Scaling, bool]:
        """The graph, its weights, their scaling, and whether it gets loops."""
        if not self.normalize:
            return edge_index, weights, "sum", False
        loops = self.add_self_loops
        if self.cached and self._cached_edge_index is None:
            _graph(self, x, edge_index)
            how = (len(x), self.improved, loops, self.flow, x.dtype)
            self._cached_edge_index: Any = gcn_norm(edge_index, weights, *how)
        if self._cached_edge_index is not None:
            edge_index, weights = self._cached_edge_index
            return edge_index, weights, "sum", False
        return edge_index, weights, "symmetric", loops

    def forward(self, x: Tensor, edge_index: Any, edge_weight: Tensor | None = None) -> Tensor:
        if not isinstance(x, Tensor) or not _takes_call(self, x, edge_index):
            return super().forward(x, edge_index, edge_weight)
        _check_edges(self, "edge_weight", edge_weight, edge_index)
        edge_index, weights, scaling, loops = self._edges(x, edge_index, edge_weight)
        graph, recurs = _graph(self, x, edge_index, loops=loops)
        if weights is not None:
            weights = weights.view(len(weights))
            if loops:
                fill = 2.0 if self.improved else 1.0
                weights = utils.add_remaining_self_loops(edge_index, weights, fill, len(x))[1]
        features = self.lin(x)
        scaled_by = x if weights is None and self.normalize else weights
        dtype = features.dtype if scaled_by is None else torch.result_type(features, scaled_by)
        summed = graph.summing(scaling, weights, features, recurs)

        def layer(own: Any, bias: Any) -> Any:
            y = ops.astype(summed(own), _name(dtype))
            return y if bias is None else y + bias

        return _fused(layer, features, self.bias)


class SAGEConv(_Accelerated, original.SAGEConv):  # type: ignore[misc]
    def _narrows_first(self, x: Tensor) -> bool:
        """A sum commutes with a plain linear layer, and costs less on its narrower side."""
        linear = self.lin_l
        if type(linear) is not original.Linear or _has_hooks(linear):
            return False
        trains = torch.is_grad_enabled()
        is_cheaper = linear.out_channels * (1 + trains) < x.shape[1] * (1 + x.requires_grad)
        return is_cheaper and _REDUCTIONS[type(self.aggr_module)] in ("sum", "mean")

    def forward(self, x: Any, edge_index: Any, size: Any = None) -> Tensor:
        if not _takes_call(self, x, edge_index):
            return super().forward(x, edge_index, size)
        graph, recurs = _graph(self, x, edge_index, size)
        sources, targets = _pair(x)
        if self.project:
            sources = self.lin(sources).relu()
        has_root = self.root_weight and targets is not None
        gathered = _gathering(self, sources, graph, recurs)
        # With far more sources than targets, as in a sampled block, the linear layer costs most.
        if graph.counts[0] <= 2 * graph.counts[1] and self._narrows_first(sources):

            def layer(own: Any, *added: Any) -> Any:
                terms = (ops.astype(y, own.dtype) for y in added if y is not None)
                return sum(terms, gathered(own))

            root = self.lin_r(targets) if has_root else None
            y = _fused(layer, functional.linear(sources, self.lin_l.weight), self.lin_l.bias, root)
        else:
            y = self.lin_l(_fused(gathered, sources))
            y = y + self.lin_r(targets) if has_root else y
        return functional.normalize(y, dim=-1) if self.normalize else y


class GINConv(_Accelerated, original.GINConv):  # type: ignore[misc]
    def forward(self, x: Any, edge_index: Any, size: Any = None) -> Tensor:
        if not _takes_call(self, x, edge_index):
            return super().forward(x, edge_index, size)
        sources, targets = _pair(x)
        gathered = _gathering(self, sources, *_graph(self, x, edge_index, size))

        def layer(own: Any, root: Any, eps: Any) -> Any:
            return gathered(own) if root is None else gathered(own) + (1 + eps) * root

        return self.nn(_fused(layer, sources, targets, self.eps))


class _Edge(NamedTuple):
    """Within a trace, these give each edge the features of one of its ends."""

    source: Callable[[Any], Any]
    target: Callable[[Any], Any]


def _attended(layer: Any, graph: Graph, rule: Callable[..., Any], *operands: Any) -> Tensor:
    """`rule` takes an `_Edge` and the operands, and gives each edge's scores and its message."""
    kept = None
    if layer.training and layer.dropout > 0:
        ones = operands[0].new_ones(graph.edge_count, layer.heads)
        kept = functional.dropout(ones, layer.dropout)

    def attention(dropout: Any, *own: Any) -> Any:
        source, target = graph.ends.traced()
        scores, messages = rule(_Edge(source.spread, target.spread), *own)
        weights = target.softmax(scores) if dropout is None else target.softmax(scores) * dropout
        terms = ops.expand_dims(weights, 2) * messages
        return target.reduced(terms, _REDUCTIONS[type(layer.aggr_module)])

    heads: Tensor = _fused(attention, kept, *operands)
    return heads.flatten(1) if layer.concat or layer.heads == 1 else heads.mean(1)


def _in_heads(layer: Any, linear: Any, x: Tensor | None) -> Any:
    return None if x is None else linear(x).view(-1, layer.heads, layer.out_channels)


def _edge_features(layer: Any, graph: Graph, edge_index: Tensor, given: Tensor | None) -> Any:
    """In heads, and with those of the loops that the layer adds."""
    if given is None or layer.lin_edge is None:
        return None
    _check_edges(layer, "edge_attr", given, edge_index)
    if getattr(layer, "add_self_loops", False):
        edges = utils.remove_self_loops(edge_index, given)
        given = utils.add_self_loops(*edges, layer.fill_value, min(graph.counts))[1]
    return _in_heads(layer, layer.lin_edge, given[:, None] if given.ndim == 1 else given)


def _with_residual_and_bias(layer: Any, y: Tensor, targets: Tensor | None) -> Tensor:
    residual = getattr(layer, "res", None)
    if residual is not None and targets is not None:
        y = y + residual(targets)
    return y if layer.bias is None else y + layer.bias


def _added(*terms: Any) -> Any:
    return functools.reduce(ops.add, (term for term in terms if term is not None))


class GATConv(_Accelerated, original.GATConv):  # type: ignore[misc]
    def forward(
        self,
        x: Any,
        edge_index: Any,
        edge_attr: Tensor | None = None,
        size: Any = None,
        return_attention_weights: bool | None = None,
    ) -> Any:
        if not _takes_call(self, x, edge_index, return_attention_weights):
            return super().forward(x, edge_index, edge_attr, size, return_attention_weights)
        graph, _ = _graph(self, x, edge_index, size, self.add_self_loops)
        sources, targets = _pair(x)
        is_shared = self.lin is not None
        sent = _in_heads(self, self.lin if is_shared else self.lin_src, sources)
        if is_shared and targets is sources:
            met = sent
        else:
            met = _in_heads(self, self.lin if is_shared else self.lin_dst, targets)
        features = _edge_features(self, graph, edge_index, edge_attr)

        def rule(edge: _Edge, *own: Any) -> Any:
            pairs = zip(own[:3], own[3:], strict=True)
            a, b, c = (None if y is None else ops.sum(y * weight, -1) for y, weight in pairs)
            scores = _added(edge.source(a), None if b is None else edge.target(b), c)
            return ops.leaky_relu(scores, self.negative_slope), edge.source(own[0])

        weights = (self.att_src, None if met is None else self.att_dst)
        of_edges = None if features is None else self.att_edge
        y = _attended(self, graph, rule, sent, met, features, *weights, of_edges)
        return _with_residual_and_bias(self, y, targets)


class GATv2Conv(_Accelerated, original.GATv2Conv):  # type: ignore[misc]
    def forward(
        self,
        x: Any,
        edge_index: Any,
        edge_attr: Tensor | None = None,
        return_attention_weights: bool | None = None,
    ) -> Any:
        sources, targets = _pair(x)
        is_mistake = targets is None or (edge_attr is not None and self.lin_edge is None)
        if is_mistake or not _takes_call(self, x, edge_index, return_attention_weights):
            return super().forward(x, edge_index, edge_attr, return_attention_weights)
        graph, _ = _graph(self, x, edge_index, loops=self.add_self_loops)
        sent = _in_heads(self, self.lin_l, sources)
        is_shared = self.share_weights and targets is sources
        met = sent if is_shared else _in_heads(self, self.lin_r, targets)

        def rule(edge: _Edge, left: Any, right: Any, features: Any, weight: Any) -> Any:
            messages = edge.source(left)
            joined = _added(edge.target(right), messages, features)
            return ops.sum(ops.leaky_relu(joined, self.negative_slope) * weight, -1), messages

        features = _edge_features(self, graph, edge_index, edge_attr)
        y = _attended(self, graph, rule, sent, met, features, self.att)
        return _with_residual_and_bias(self, y, targets)


class TransformerConv(_Accelerated, original.TransformerConv):  # type: ignore[misc]
    def forward(
        self,
        x: Any,
        edge_index: Any,
        edge_attr: Tensor | None = None,
        return_attention_weights: bool | None = None,
    ) -> Any:
        sources, targets = _pair(x)
        is_mistake = targets is None or (edge_attr is None and self.lin_edge is not None)
        if is_mistake or not _takes_call(self, x, edge_index, return_attention_weights):
            return super().forward(x, edge_index, edge_attr, return_attention_weights)
        graph, _ = _graph(self, x, edge_index)
        _check_edges(self, "edge_attr", edge_attr, edge_index)
        features = _edge_features(self, graph, edge_index, edge_attr)

        def rule(edge: _Edge, q: Any, k: Any, v: Any, of_keys: Any, of_values: Any) -> Any:
            dots = ops.sum(edge.target(q) * _added(edge.source(k), of_keys), -1)
            return dots * self.out_channels**-0.5, _added(edge.source(v), of_values)

        queries = _in_heads(self, self.lin_query, targets)
        keys, values = (_in_heads(self, f, sources) for f in (self.lin_key, self.lin_value))
        # Without a linear layer of their own, the edges' features join the values as they are.
        of_values = edge_attr if features is None else features
        y = _attended(self, graph, rule, queries, keys, values, features, of_values)
        if not self.root_weight:
            return y
        root = self.lin_skip(targets)
        if self.lin_beta is None:
            return y + root
        share = self.lin_beta(torch.cat([y, root, y - root], -1)).sigmoid()
        return y + share * (root - y)


# By the class that each stands in for.
LAYERS = {
    kind.__bases__[1]: kind
    for kind in (GCNConv, SAGEConv, GINConv, GATConv, GATv2Conv, TransformerConv)
}

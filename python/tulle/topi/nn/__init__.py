"""Operators of neural networks."""

from tulle.topi.nn import util
from tulle.topi.nn._convolutions import (
    conv2d,
    conv2d_hwcn,
    conv2d_nchw,
    conv2d_nhwc,
    depthwise_conv2d_nchw,
    depthwise_conv2d_nhwc,
    group_conv2d_nchw,
)
from tulle.topi.nn._layers import dense, gelu, leaky_relu, prelu, relu
from tulle.topi.nn._padding import mirror_pad, pad
from tulle.topi.nn._pooling import adaptive_pool, global_pool, pool, pool_grad
from tulle.topi.nn._softmax import log_softmax, softmax
from tulle.topi.nn._sparse import sparse_add, sparse_conv2d, sparse_dense, sparse_transpose

__all__ = [
    "adaptive_pool",
    "conv2d",
    "conv2d_hwcn",
    "conv2d_nchw",
    "conv2d_nhwc",
    "dense",
    "depthwise_conv2d_nchw",
    "depthwise_conv2d_nhwc",
    "gelu",
    "global_pool",
    "group_conv2d_nchw",
    "leaky_relu",
    "log_softmax",
    "mirror_pad",
    "pad",
    "pool",
    "pool_grad",
    "prelu",
    "relu",
    "softmax",
    "sparse_add",
    "sparse_conv2d",
    "sparse_dense",
    "sparse_transpose",
    "util",
]

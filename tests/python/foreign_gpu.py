"""Another library on the same GPU, made of bare driver calls: its streams and its arrays."""

import contextlib
import ctypes
import functools
from types import SimpleNamespace

import numpy as np

import tulle

NON_BLOCKING = 1
BALLAST_BYTES = 1 << 26

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@functools.cache
def _driver():
    library, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    assert library.cuInit(0) == 0
    assert library.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    return library, context


def call(name, *arguments):
    """Calls the driver in the primary context. Integers are passed as 64 bits."""
    library, context = _driver()
    assert library.cuCtxPushCurrent_v2(context) == 0
    try:
        wide = [ctypes.c_uint64(a) if isinstance(a, int) else a for a in arguments]
        assert getattr(library, name)(*wide) == 0, name
    finally:
        library.cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p()))


def current_context():
    context = ctypes.c_void_p()
    assert _driver()[0].cuCtxGetCurrent(ctypes.byref(context)) == 0
    return context.value


def address(array):
    capsule = array.__dlpack__(stream=-1, max_version=(1, 0))
    tensor = _capsule_pointer(capsule, b"dltensor_versioned") + 32
    return ctypes.c_void_p.from_address(tensor).value


class Stream:
    """Has no implicit order with the default stream, like PyTorch's own streams."""

    def __init__(self):
        handle = ctypes.c_void_p()
        call("cuStreamCreate", ctypes.byref(handle), NON_BLOCKING)
        self.ptr = handle.value
        self._ballast = tulle.nd.empty(BALLAST_BYTES, "uint8", tulle.gpu())

    def close(self):
        tulle.gpu().sync()
        call("cuStreamDestroy_v2", self.ptr)

    def delay(self, stream=None):
        """Keeps a stream busy, so that a missing wait shows. The emulator is late by itself."""
        if "emulator" not in tulle.gpu().device_name.lower():
            for _ in range(200):
                call(
                    "cuMemsetD8Async", address(self._ballast), 0, BALLAST_BYTES, stream or self.ptr
                )

    def fill(self, array, byte):
        self.delay()
        call("cuMemsetD8Async", address(array), byte, array.size, self.ptr)

    def read(self, array):
        result = np.empty(array.shape, array.dtype)
        call("cuMemcpyDtoHAsync_v2", result.ctypes.data, address(array), result.nbytes, self.ptr)
        call("cuStreamSynchronize", self.ptr)
        return result


class Graph:
    """Captures a stream in a `with` block, in the strictest mode, as PyTorch does."""

    def __init__(self, stream):
        self._stream, self._instance = stream, ctypes.c_void_p()

    def __enter__(self):
        call("cuStreamBeginCapture_v2", self._stream.ptr, 0)
        return self

    def __exit__(self, kind, *_):
        graph = ctypes.c_void_p()
        call("cuStreamEndCapture", self._stream.ptr, ctypes.byref(graph))
        if kind is None:
            call("cuGraphInstantiateWithFlags", ctypes.byref(self._instance), graph, 0)
        call("cuGraphDestroy", graph)

    def replay(self):
        tulle.gpu().sync()
        call("cuGraphLaunch", self._instance, self._stream.ptr)
        tulle.gpu().sync()

    def close(self):
        call("cuGraphExecDestroy", self._instance)


class Array:
    """Speaks DLPack as an unknown library would, and notes the streams that it is asked for."""

    is_cuda = True
    # PyTorch shares only a tensor of its current device. None stands for another library.
    current_device = None

    def __init__(self, array):
        self.array = array
        self.streams = []

    def is_neg(self):
        return False

    is_conj = is_neg

    def get_device(self):
        return self.array.ctx.device_id

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, *, stream=None):
        if Array.current_device not in (None, self.get_device()):
            raise BufferError("cannot export a tensor of another device")
        self.streams.append(stream)
        return self.array.__dlpack__(stream=-1)


@contextlib.contextmanager
def _on_device(device):
    outer, Array.current_device = Array.current_device, device
    yield
    Array.current_device = outer


def as_library(stream):
    """A module that makes each `Array` PyTorch's or CuPy's, whose current stream is `stream`."""
    cuda = SimpleNamespace(
        get_current_stream=lambda _device: stream, is_initialized=lambda: True, device=_on_device
    )
    native = SimpleNamespace(_cuda_getCurrentRawStream=lambda _device: stream.ptr)
    return SimpleNamespace(ndarray=Array, cuda=cuda, Tensor=Array, _C=native)

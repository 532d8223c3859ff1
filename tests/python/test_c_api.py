"""The C API on exported modules, through ctypes."""

import ctypes

import numpy as np
import pytest

import foreign_gpu
import tulle

OK, VALUE, TYPE, OS, MEMORY, MODULE = range(6)
N = 64


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint8 * 4),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.c_void_p),
        ("byte_offset", ctypes.c_uint64),
    )


# A look-up in the extension also searches the libraries that it is linked to.
api = ctypes.CDLL(tulle._core.__file__)
api.tulle_last_error.restype = api.tulle_version.restype = ctypes.c_char_p


def uint8_tensor(address, device, *shape):
    return DLTensor(
        address, device, len(shape), (1, 8, 1, 0), (ctypes.c_int64 * len(shape))(*shape)
    )


def load(path):
    module = ctypes.c_void_p()
    return api.tulle_module_load(bytes(path), ctypes.byref(module)), module


@pytest.fixture
def add(target, tmp_path):
    """Calls an exported y = x + amount."""
    amount = tulle.var("amount", "uint8")
    X = tulle.placeholder((tulle.var("n"),), "uint8", name="X")
    Y = tulle.compute(X.shape, lambda i: X[i] + amount, name="Y")
    with tulle.target.create(target):
        schedule = tulle.topi.generic.schedule_injective(Y)
    tulle.build(schedule, [X, amount, Y], target, name="add").export_library(tmp_path / "add.so")
    status, module = load(tmp_path / "add.so")
    assert status == OK, api.tulle_last_error()
    function = ctypes.c_void_p()
    assert api.tulle_module_get_function(module, b"add", ctypes.byref(function)) == OK
    api.tulle_module_free(module)

    def call(x, number, y, stream=None):
        value = ctypes.c_uint8(number)
        x, y = (
            uint8_tensor(foreign_gpu.address(a), a.__dlpack_device__(), *a.shape) for a in (x, y)
        )
        arguments = (DLTensor * 3)(x, uint8_tensor(ctypes.addressof(value), (1, 0)), y)
        return api.tulle_function_call(function, arguments, 3, ctypes.c_void_p(stream))

    yield call
    api.tulle_function_free(function)


def test_an_exported_function_takes_arrays_and_a_scalar(add, target):
    place, values = tulle.context(target, 0), np.arange(N, dtype="uint8")
    x, y = tulle.nd.array(values, place), tulle.nd.empty(N, "uint8", place)
    assert add(x, 5, y) == OK
    np.testing.assert_array_equal(y.asnumpy(), values + 5)
    assert add(x, 5, tulle.nd.empty(N + 1, "uint8", place)) == VALUE
    assert f"(Y) must have length n = {N}" in api.tulle_last_error().decode()


@pytest.mark.gpu
def test_a_call_runs_on_the_stream_that_it_is_given(add):
    x, y = (tulle.nd.array(np.zeros(N, "uint8"), tulle.gpu()) for _ in range(2))
    tulle.gpu().sync()
    stream = foreign_gpu.Stream()
    stream.fill(x, 4)
    assert add(x, 2, y, stream.ptr) == OK
    np.testing.assert_array_equal(stream.read(y), np.full(N, 6))
    assert tulle.gpu().stream != stream.ptr
    stream.close()


def test_a_missing_file_and_a_foreign_one_have_different_codes(tmp_path):
    path = tmp_path / "layer.so"
    assert load(path)[0] == OS
    assert bytes(path) in api.tulle_last_error()
    path.write_text("no module")
    status, module = load(path)
    assert (status, module.value) == (MODULE, None)


def test_the_version_is_the_packages():
    assert api.tulle_version().decode() == tulle.__version__

"""Runs hand-written CUDA through the driver API, with nothing of Tulle in between."""

import ctypes
from ctypes import byref, c_char_p, c_size_t, c_uint64, c_void_p

import numpy as np

SHARED = "extern __shared__ __align__(16) unsigned char tulle_shared[];\n"


class CudaError(Exception):
    """Its message is the name of a status."""


def driver(function, *arguments):
    library = ctypes.CDLL("libcuda.so.1")
    if status := getattr(library, function)(*arguments):
        name = c_char_p()
        library.cuGetErrorName(status, byref(name))
        raise CudaError(name.value.decode())


def is_emulated():
    name = ctypes.create_string_buffer(256)
    try:
        driver("cuInit", 0)
        driver("cuDeviceGetName", name, len(name), 0)
    except (OSError, CudaError):
        return False
    return b"emulator" in name.value


def claim_library_names():
    """PyTorch brings the real libraries, which would take the stand-ins' names if it came first."""
    if is_emulated():
        ctypes.CDLL("libnvrtc.so.13")
        ctypes.CDLL("libcusparse.so.12")
        ctypes.CDLL("libcublas.so.13")


def make(function, *arguments):
    """Calls a function whose first parameter receives a handle or an address."""
    result = c_void_p()
    driver(function, byref(result), *arguments)
    return result


def primary_context():
    driver("cuInit", 0)
    return make("cuDevicePrimaryCtxRetain", 0)


def to_device(array):
    address = make("cuMemAlloc_v2", c_size_t(array.nbytes))
    host = c_void_p(array.ctypes.data)
    driver("cuMemcpyHtoDAsync_v2", address, host, c_size_t(array.nbytes), None)
    return address


def to_host(address, count, dtype="int32"):
    array = np.empty(count, dtype)
    driver("cuMemcpyDtoH_v2", c_void_p(array.ctypes.data), address, c_size_t(array.nbytes))
    return array


def compile_cubin(source):
    nvrtc = ctypes.CDLL("libnvrtc.so.13")
    program, size = c_void_p(), c_size_t()
    assert nvrtc.nvrtcCreateProgram(byref(program), source.encode(), None, 0, None, None) == 0
    if nvrtc.nvrtcCompileProgram(program, 1, (c_char_p * 1)(b"--gpu-architecture=sm_90")):
        nvrtc.nvrtcGetProgramLogSize(program, byref(size))
        log = ctypes.create_string_buffer(size.value)
        nvrtc.nvrtcGetProgramLog(program, log)
        raise CudaError(log.value.decode())
    nvrtc.nvrtcGetCUBINSize(program, byref(size))
    cubin = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetCUBIN(program, cubin)
    nvrtc.nvrtcDestroyProgram(byref(program))
    return cubin


def kernel(body):
    """`body` has the array `x`, the shared array `s`, and its thread's number `t`."""
    source = f"""{SHARED}extern "C" __global__ void planted(int* x) {{
      int* s = (int*)tulle_shared;
      int t = threadIdx.x;
      {body}
    }}"""
    module = make("cuModuleLoadData", compile_cubin(source))
    return make("cuModuleGetFunction", module, b"planted")


def launch(function, x, grid=(1, 1, 1), block=(64, 1, 1), shared_bytes=256, stream=None):
    parameter = c_uint64(x.value)
    parameters = (c_void_p * 1)(ctypes.addressof(parameter))
    driver("cuLaunchKernel", function, *grid, *block, shared_bytes, stream, parameters, None)


def run(body, **shape):
    """Launches `body` on the numbers 0 to 63, and returns what has become of them."""
    x = to_device(np.arange(64, dtype="int32"))
    try:
        launch(kernel(body), x, **shape)
        return to_host(x, 64)
    finally:
        driver("cuMemFree_v2", x)

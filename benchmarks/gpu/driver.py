"""The first GPU, on its primary context and the default stream, which Tulle uses too."""

import ctypes
from ctypes import byref, c_char_p, c_float, c_int, c_size_t, c_ubyte, c_void_p
from functools import cached_property

from benchmarks.gpu.library import Library


class Driver(Library):
    def __init__(self) -> None:
        super().__init__("libcuda.so.1")
        self.call("cuInit", 0)
        self._device = c_int()
        self.call("cuDeviceGet", byref(self._device), 0)

    def enter(self) -> None:
        """Makes the context current on this thread."""
        self.call("cuCtxSetCurrent", self.create("cuDevicePrimaryCtxRetain", self._device))

    @cached_property
    def name(self) -> str:
        text = ctypes.create_string_buffer(256)
        self.call("cuDeviceGetName", text, len(text), self._device)
        return text.value.decode()

    @property
    def is_emulator(self) -> bool:
        return "emulat" in self.name.lower()

    @property
    def description(self) -> str:
        if self.is_emulator:
            return f"the emulator ({self.name}), NOT on a GPU: times mean nothing"
        version = c_int()
        self.call("cuDriverGetVersion", byref(version))
        major, minor = divmod(version.value // 10, 100)
        return f"a GPU: {self.name}, with a driver for CUDA {major}.{minor}"

    def status_name(self, status: int) -> str:
        name = c_char_p()
        self.bind("cuGetErrorName", status, byref(name))()
        return name.value.decode() if name.value else super().status_name(status)

    def is_usable(self) -> bool:
        """False after a fault in a kernel, from which only a new process recovers."""
        return self.bind("cuCtxSynchronize")() == 0

    def fill(self, address: c_void_p, byte: int, size: int) -> None:
        self.call("cuMemsetD8_v2", address, c_ubyte(byte), c_size_t(size))

    def download(self, host_address: int, address: c_void_p, size: int) -> None:
        self.call("cuMemcpyDtoH_v2", c_void_p(host_address), address, c_size_t(size))

    def hold_stream(self, seconds: float) -> None:
        """Delays what is queued next. Unlike a busy kernel, this leaves the caches as they are."""
        self.call("cuLaunchHostFunc", None, _USLEEP, c_void_p(round(seconds * 1e6)))

    def start_clock(self) -> None:
        self.call("cuEventRecord", self._events[0], None)

    def stop_clock(self) -> float:
        """Waits for the stream, and gives the seconds it took since `start_clock`."""
        start, stop = self._events
        self.call("cuEventRecord", stop, None)
        self.call("cuEventSynchronize", stop)
        milliseconds = c_float()
        self.call("cuEventElapsedTime", byref(milliseconds), start, stop)
        return milliseconds.value / 1e3

    @cached_property
    def _events(self) -> tuple[c_void_p, c_void_p]:
        return self.create("cuEventCreate", 0), self.create("cuEventCreate", 0)


_USLEEP = ctypes.cast(ctypes.CDLL(None).usleep, c_void_p)

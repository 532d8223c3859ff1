// Keeps Tulle's work in order with that of the libraries whose GPU arrays it is given.
#pragma once

#include <array>
#include <optional>

#include "bindings.h"
#include "gil.h"
#include "tulle/runtime/stream.h"

namespace tulle::python {

/// Where another library's GPU array comes from.
struct GpuOrigin {
  runtime::Device device;
  /// The library's current stream, in whose order it fills, reads and reuses the memory. Known for
  /// PyTorch and CuPy; DLPack alone has no way to ask.
  std::optional<runtime::Stream> stream;
};

/// Empty for an array on any other device, and for an object that does not say.
std::optional<GpuOrigin> gpu_origin(py::handle object);

/// Takes a handle, or a stream object of PyTorch, CuPy or cuda.core.
runtime::Stream to_stream(py::handle object, const std::string& what);

/// The GPU of a tensor of PyTorch's is current while this lives, as its `__dlpack__` demands.
class OnItsDevice {
 public:
  OnItsDevice(py::handle object, const std::optional<GpuOrigin>& origin);
  OnItsDevice(const OnItsDevice&) = delete;
  OnItsDevice& operator=(const OnItsDevice&) = delete;
  ~OnItsDevice();

 private:
  py::object guard_;
};

/// Makes one call behave as if it ran on the current stream of each library that it has arrays of.
/// It does run on that stream if there is just one, and the user has not chosen another. Without
/// such arrays it follows PyTorch's or CuPy's current stream all the same, so that it is part of
/// what they capture.
class CallStreams {
 public:
  /// For an array that is in the order of Tulle's current stream.
  void add_own(runtime::Device device) {
    has_own_ |= !device.is_cpu();
    add_matrix(device);
  }
  /// A matrix orders its values by itself.
  void add_matrix(runtime::Device device) { may_use_gpu_ |= !device.is_cpu(); }
  void add_foreign(const GpuOrigin& origin);
  /// Call it last.
  void add_ambient();

  /// The work of the call happens while it lives. It needs no GIL.
  class Scope {
   public:
    explicit Scope(const CallStreams& streams) : streams_(streams) {
      if (streams.device_) enter(*streams.device_);
    }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    /// It throws only if no exception is under way.
    ~Scope() noexcept(false) {
      if (stream_) leave();
    }

   private:
    void enter(runtime::Device device);
    void leave();

    const CallStreams& streams_;
    std::optional<runtime::StreamScope> stream_;
    /// Those that it is ordered with: Tulle's, PyTorch's and CuPy's at most.
    std::array<runtime::Stream, 3> others_{};
    int count_ = 0;
    int exceptions_ = 0;
  };

 private:
  /// That of the first foreign array. The call itself refuses arrays on any other.
  std::optional<runtime::Device> device_;
  std::array<runtime::Stream, 2> streams_{};  ///< At most PyTorch's and CuPy's.
  int count_ = 0;
  bool has_own_ = false;
  bool may_use_gpu_ = false;
  bool has_unknown_ = false;
};

/// For work on Tulle's own arrays and matrices: it runs without the GIL, on the caller's stream.
class NativeWork {
 public:
  NativeWork() : streams_(of_caller()), scope_(streams_) {}

  static CallStreams of_caller();

 private:
  CallStreams streams_;
  ReleasedGil released_;
  CallStreams::Scope scope_;
};

}  // namespace tulle::python

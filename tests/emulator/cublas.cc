// The stand-in for cuBLAS: its general matrix product, as plain loops.
#include <library_types.h>

#include <cmath>
#include <cstring>

#include "driver.h"
#include "memory.h"

namespace tulle::emulator {
namespace {

constexpr int kInvalidValue = 7;
constexpr int kNotSupported = 15;
constexpr int kComputeSingle = 68;
constexpr int kComputeDouble = 70;

struct Context {
  int device;
  CUstream stream = nullptr;
};

auto& contexts = *new Handles<void*, Context>;

int enter_library(const char* name, const std::function<void()>& body) {
  return enter(name, body) == CUDA_SUCCESS ? 0 : kInvalidValue;
}

double from_half(uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  const double size = exponent == 31  ? (fraction == 0 ? INFINITY : NAN)
                      : exponent == 0 ? std::ldexp(fraction, -24)
                                      : std::ldexp(fraction + 1024, exponent - 25);
  return bits >> 15 ? -size : size;
}

/// Stored by columns.
struct Matrix {
  const void* values;
  cudaDataType type;
  int leading;
  bool is_transposed;

  template <typename T>
  T& at(int64_t row, int64_t column) const {
    if (is_transposed) std::swap(row, column);
    const uint64_t address =
        reinterpret_cast<uint64_t>(values) + (row + column * leading) * sizeof(T);
    return *reinterpret_cast<T*>(bytes_at(address, sizeof(T)));
  }

  double operator()(int64_t row, int64_t column) const {
    switch (type) {
      case CUDA_R_16F: return from_half(at<uint16_t>(row, column));
      case CUDA_R_16BF: return __builtin_bit_cast(float, uint32_t{at<uint16_t>(row, column)} << 16);
      case CUDA_R_32F: return at<float>(row, column);
      default: return at<double>(row, column);
    }
  }

  void check(int rows, int columns) const {
    require(leading >= std::max(is_transposed ? columns : rows, 1), CUDA_ERROR_INVALID_VALUE,
            "a leading dimension is too small");
  }
};

}  // namespace

extern "C" {

int cublasCreate_v2(void** handle) {
  return enter_library(__func__, [&] {
    *handle = contexts.add(std::make_shared<Context>(Context{current_device()}));
  });
}

int cublasSetStream_v2(void* handle, CUstream stream) {
  return enter_library(__func__, [&] { contexts[handle].stream = stream; });
}

int cublasSetWorkspace_v2(void*, void* workspace, size_t bytes) {
  return enter_library(__func__, [&] {
    require(reinterpret_cast<uint64_t>(workspace) % 256 == 0, CUDA_ERROR_INVALID_VALUE,
            "the workspace is not aligned to 256 bytes");
    bytes_at(reinterpret_cast<uint64_t>(workspace), bytes);
  });
}

int cublasGemmEx(void* handle, int turns_a, int turns_b, int m, int n, int k, const void* alpha,
                 const void* a_values, cudaDataType a_type, int a_leading, const void* b_values,
                 cudaDataType b_type, int b_leading, const void* beta, void* c_values,
                 cudaDataType c_type, int c_leading, int compute, int /*algorithm*/) {
  return enter_library(__func__, [&] {
    const Matrix a{a_values, a_type, a_leading, turns_a != 0};
    const Matrix b{b_values, b_type, b_leading, turns_b != 0};
    const Matrix c{c_values, c_type, c_leading, false};
    a.check(m, k);
    b.check(k, n);
    c.check(m, n);
    const bool is_double = a_type == CUDA_R_64F;
    const bool is_half = a_type == CUDA_R_16F && c_type == a_type;
    const auto scalar = [&](const void* value) {
      return is_double ? *static_cast<const double*>(value) : *static_cast<const float*>(value);
    };
    require(contexts[handle].device == current_device() && a_type == b_type &&
                (is_half || c_type == (is_double ? CUDA_R_64F : CUDA_R_32F)) &&
                compute == (is_double ? kComputeDouble : kComputeSingle) && scalar(alpha) == 1 &&
                scalar(beta) == 0,
            CUDA_ERROR_NOT_SUPPORTED, "only a · b with sums of 32 or 64 bits is emulated");
    find_stream(contexts[handle].stream).enqueue([=] {
      for (int64_t element = 0; element < int64_t{m} * n; ++element) {
        const int64_t i = element % m, j = element / m;
        double sum = 0;
        for (int at = 0; at < k; ++at) sum += a(i, at) * b(at, j);
        if (is_double) {
          c.at<double>(i, j) = sum;
        } else if (is_half) {
          c.at<_Float16>(i, j) = static_cast<_Float16>(sum);
        } else {
          c.at<float>(i, j) = static_cast<float>(sum);
        }
      }
    });
  });
}

// The benchmarks try these, which the real library would run on a handle that is not its own.
int cublasSgeam() { return kNotSupported; }
int cublasSgemm_v2() { return kNotSupported; }
int cublasSgemv_v2() { return kNotSupported; }

}  // extern "C"

}  // namespace tulle::emulator

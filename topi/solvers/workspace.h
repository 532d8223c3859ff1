// The operations that solvers are written in.
#pragma once

#include <algorithm>
#include <cmath>
#include <complex>
#include <initializer_list>
#include <vector>

#include "solvers/kernels.h"
#include "tulle/runtime/tensor_view.h"
#include "tulle/topi/solvers.h"

namespace tulle::topi::solvers {

using runtime::NDArray;

/// Its exponent holds the norm of any finite vector.
using Magnitude = long double;
using Scalar = std::complex<double>;

/// As std::hypot, which would need glibc 2.35.
inline double length_of(double x, double y) { return std::abs(Scalar(x, y)); }

/// About 1 / norm: a power of two, so that it rounds nothing, whose inverse is finite too.
inline double unit_scale(Magnitude norm) {
  return std::ldexp(1.0, -std::clamp(std::ilogb(norm), -1000, 1000));
}

/// The device's side of one solve. Only `norm`, `dots`, `fetch` and a sum over processes wait for
/// it.
class Workspace {
 public:
  /// The most iterations between two calls of `fetch`.
  static constexpr int kLongestBatch = 8;

  Workspace(const LinearSystem& system, DataType dtype);

  const LinearSystem& system() const { return system_; }
  const Kernels& kernels() const { return kernels_; }
  int64_t rows() const { return system_.diagonal_block.rows(); }
  DataType dtype() const { return dtype_; }
  double epsilon() const { return dtype_.part().bits == 64 ? 0x1p-52 : 0x1p-23; }
  runtime::Device device() const { return sums_.device(); }

  /// Uninitialised.
  NDArray vector() const;
  /// The same, for the few vectors that every iteration goes through.
  NDArray working_vector();
  /// Lets the next solve have the same ones.
  void release_vectors() { slab_used_ = 0; }
  /// The sum of two or three multiples.
  void blend(const NDArray& out, std::initializer_list<std::pair<double, NDArray>> terms) const;
  void scale(const NDArray& out, double a, const NDArray& x) const { blend_(out, a, x, 0.0, x); }
  void weigh(const NDArray& out, const NDArray& x, const NDArray& weights) const {
    kernels_.update(0, true)(out, x, weights, state());
  }
  /// ā · a and ā · b, over all processes.
  std::pair<double, Scalar> dots(const NDArray& a, const NDArray& b) const;
  /// Over all processes. It is not finite only if an element is not.
  Magnitude norm(const NDArray& x) const;

  /// Runs one of Kernels::dots, for the next `advance`.
  void measure(const runtime::Function& dots, const NDArray& a, const NDArray& b) const;
  void sum_over_processes(const NDArray& sums) const;
  void begin(const State& state);
  /// Runs one of Kernels::transition.
  void advance(const runtime::Function& transition) { advance(transition, squares_, dot_); }
  /// Runs one that takes other sums.
  template <typename... Sums>
  void advance(const runtime::Function& transition, const Sums&... sums) {
    transition(row(next_), row(latest_), sums...);
    latest_ = next_++;
  }
  /// The latest state, as an argument.
  runtime::TensorView<1> state() const { return row(latest_); }
  /// kept = x, if the state says so.
  void keep(const NDArray& kept, const NDArray& x) const;
  /// The states that `advance` has made since the last call, or since `begin`.
  const std::vector<State>& fetch();

 private:
  runtime::TensorView<1> row(int number) const;
  /// Brings the host's copy of an array up to date.
  static void read_back(const NDArray& copy, const NDArray& array);

  const LinearSystem& system_;
  DataType dtype_;
  Kernels kernels_;
  const runtime::Function& dots_;
  const runtime::Function& blend_;
  const runtime::Function& keep_;
  /// Each `host_` array is the other one if the device is the host.
  /// The dot product in one or two places, and after those the squares.
  NDArray sums_;
  NDArray host_sums_;
  NDArray squares_;
  NDArray dot_;
  /// Each transition writes a row of its own, so that one copy fetches a batch's history.
  NDArray log_;
  NDArray host_log_;
  /// On the host, working vectors are parts of this.
  NDArray slab_;
  int64_t slab_used_ = 0;
  int latest_ = 0;
  int first_unread_ = 0;
  int next_ = 0;
  std::vector<State> fetched_;
};

}  // namespace tulle::topi::solvers

#include "solvers/workspace.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "kernels/launcher.h"

namespace tulle::topi::solvers {
namespace {

constexpr DataType kWide = DataType::floating(64);
// An iteration has at most three transitions.
constexpr int kLogRows = 3 * Workspace::kLongestBatch;

// One allocation for these is large enough for huge pages, and what is never used costs nothing.
constexpr int64_t kWorkingVectors = 9;

/// In elements. Vectors start on cache lines, and not at equal offsets in their pages.
int64_t vector_spacing(int64_t rows) { return (rows + 1023) / 1024 * 1024 + 48; }

NDArray on_host(const NDArray& array) {
  return array.device().is_cpu() ? array : NDArray::empty(array.shape(), array.dtype());
}

}  // namespace

Workspace::Workspace(const LinearSystem& system, DataType dtype)
    : system_(system),
      dtype_(dtype),
      kernels_(dtype, unchecked_target(system.diagonal_block.target())),
      dots_(kernels_.dots(false)),
      blend_(kernels_.blend()),
      keep_(kernels_.keep()),
      sums_(NDArray::empty({2}, kWide, system.diagonal_block.device())),
      host_sums_(on_host(sums_)),
      squares_(sums_.view({}, {}, 0)),
      dot_(sums_.view({}, {}, 1)),
      log_(NDArray::empty({kLogRows, kSlots}, kWide, device())),
      host_log_(on_host(log_)),
      slab_(NDArray::empty({device().is_cpu() ? kWorkingVectors * vector_spacing(rows()) : 0},
                           dtype)) {
  fetched_.reserve(kLogRows);
}

NDArray Workspace::vector() const { return NDArray::empty({rows()}, dtype_, device()); }

NDArray Workspace::working_vector() {
  if (slab_used_ == slab_.size()) return vector();
  return slab_.view({rows()}, {1}, std::exchange(slab_used_, slab_used_ + vector_spacing(rows())));
}

void Workspace::blend(const NDArray& out, double a, const NDArray& x, double b,
                      const NDArray& y) const {
  blend_(out, a, x, b, y);
}

double Workspace::squares(const NDArray& x) const {
  measure(dots_, x, x);
  read_back(host_sums_, sums_);
  return *host_sums_.data<double>();
}

Magnitude Workspace::norm(const NDArray& x) const {
  const double plain = squares(x);
  if (dtype_ != kWide || std::isnan(plain) || (plain > 0x1p-800 && std::isfinite(plain))) {
    return std::sqrt(plain);
  }
  const double factor = plain < 1 ? 0x1p600 : 0x1p-600;
  const NDArray scaled = vector();
  scale(scaled, factor, x);
  return Magnitude{std::sqrt(squares(scaled))} / factor;
}

void Workspace::measure(const runtime::Function& dots, const NDArray& a, const NDArray& b) const {
  dots(a, b, squares_, dot_);
  if (!system_.all_reduce) return;
  read_back(host_sums_, sums_);
  system_.all_reduce(host_sums_.data<double>(), 2);
  if (!device().is_cpu()) sums_.copy_from(host_sums_);
}

void Workspace::begin(const State& state) {
  latest_ = 0;
  first_unread_ = next_ = 1;
  std::fill_n(host_log_.data<double>(), host_log_.size(), 0.0);
  std::copy(state.begin(), state.end(), host_log_.data<double>());
  if (!device().is_cpu()) log_.copy_from(host_log_);
}

void Workspace::advance(const runtime::Function& transition) {
  transition(row(next_), row(latest_), sums_);
  latest_ = next_++;
}

void Workspace::keep(const NDArray& kept, const NDArray& x) const {
  // The host sees its own state for nothing, and so saves most of these passes.
  if (device().is_cpu() && log_.data<double>()[latest_ * kSlots + kKeep] == 0) return;
  keep_(kept, state(), x, kept);
}

const std::vector<State>& Workspace::fetch() {
  read_back(host_log_, log_);
  fetched_.clear();
  for (int64_t number = first_unread_; number < next_; ++number) {
    std::copy_n(host_log_.data<double>() + number * kSlots, kSlots, fetched_.emplace_back().data());
  }
  first_unread_ = next_ = 0;  // A batch has at least two transitions, so the latest row is not 0.
  return fetched_;
}

runtime::TensorView<1> Workspace::row(int number) const {
  return {log_.data<double>() + int64_t{number} * kSlots, {kSlots}, device()};
}

void Workspace::read_back(const NDArray& copy, const NDArray& array) {
  if (!array.device().is_cpu()) copy.copy_from(array);
}

}  // namespace tulle::topi::solvers

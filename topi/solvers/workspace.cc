#include "solvers/workspace.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "kernels/launcher.h"

namespace tulle::topi::solvers {
namespace {

constexpr DataType kWide = DataType::floating(64);
// An iteration has at most three transitions.
constexpr int kLogRows = 3 * Workspace::kLongestBatch + 1;

// One allocation for these is large enough for huge pages, and what is never used costs nothing.
constexpr int64_t kWorkingVectors = 9;

/// In elements. Vectors start on cache lines, and not at equal offsets in their pages.
int64_t vector_spacing(int64_t rows) { return (rows + 1023) / 1024 * 1024 + 48; }

NDArray on_host(const NDArray& array) {
  return array.device().is_cpu() ? array : NDArray::empty(array.shape(), array.dtype());
}

/// The first of some float64, as one element of a type that may take two.
NDArray first_as(DataType dtype, const NDArray& array) {
  DLTensor tensor = array.tensor();
  tensor.ndim = 0;
  tensor.dtype = runtime::to_dl_type(dtype);
  return NDArray::borrow(tensor, std::make_shared<NDArray>(array));
}

}  // namespace

Workspace::Workspace(const LinearSystem& system, DataType dtype)
    : system_(system),
      dtype_(dtype),
      kernels_(dtype, unchecked_target(system.diagonal_block.target())),
      dots_(kernels_.dots(false)),
      blend_(kernels_.blend(2)),
      keep_(kernels_.keep()),
      sums_(NDArray::empty({dtype.is_complex() ? 3 : 2}, kWide, system.diagonal_block.device())),
      host_sums_(on_host(sums_)),
      squares_(sums_.view({}, {}, sums_.size() - 1)),
      dot_(first_as(dtype.with_precision(64), sums_)),
      log_(NDArray::empty({kLogRows, kStateLength}, kWide, device())),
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

void Workspace::blend(const NDArray& out,
                      std::initializer_list<std::pair<double, NDArray>> terms) const {
  std::array<runtime::Value, 7> arguments{out};
  int count = 1;
  for (const auto& [factor, vector] : terms) {
    arguments.at(count++) = factor;
    arguments.at(count++) = vector;
  }
  (terms.size() == 2 ? blend_ : kernels_.blend(count / 2)).call(arguments.data(), count);
}

std::pair<double, Scalar> Workspace::dots(const NDArray& a, const NDArray& b) const {
  measure(dots_, a, b);
  read_back(host_sums_, sums_);
  const double* sums = host_sums_.data<double>();
  return {sums[sums_.size() - 1], {sums[0], dtype_.is_complex() ? sums[1] : 0}};
}

Magnitude Workspace::norm(const NDArray& x) const {
  const double plain = dots(x, x).first;
  if (dtype_.part() != kWide || std::isnan(plain) || (plain > 0x1p-800 && std::isfinite(plain))) {
    return std::sqrt(plain);
  }
  const double factor = plain < 1 ? 0x1p600 : 0x1p-600;
  const NDArray scaled = vector();
  scale(scaled, factor, x);
  return Magnitude{std::sqrt(dots(scaled, scaled).first)} / factor;
}

void Workspace::measure(const runtime::Function& dots, const NDArray& a, const NDArray& b) const {
  dots(a, b, squares_, dot_);
  sum_over_processes(sums_);
}

void Workspace::sum_over_processes(const NDArray& sums) const {
  if (!system_.all_reduce) return;
  const NDArray copy = on_host(sums);
  read_back(copy, sums);
  system_.all_reduce(copy.data<double>(), static_cast<int>(sums.size()));
  if (!device().is_cpu()) sums.copy_from(copy);
}

void Workspace::begin(const State& state) {
  latest_ = 0;
  first_unread_ = next_ = 1;
  std::fill_n(host_log_.data<double>(), host_log_.size(), 0.0);
  std::copy(state.begin(), state.end(), host_log_.data<double>());
  if (!device().is_cpu()) log_.copy_from(host_log_);
}

void Workspace::keep(const NDArray& kept, const NDArray& x) const {
  // The host sees its own state for nothing, and so saves most of these passes.
  if (device().is_cpu() && log_.data<double>()[latest_ * kStateLength + kKeep] == 0) return;
  keep_(kept, state(), x, kept);
}

const std::vector<State>& Workspace::fetch() {
  read_back(host_log_, log_);
  fetched_.clear();
  for (int64_t number = first_unread_; number < next_; ++number) {
    std::copy_n(host_log_.data<double>() + number * kStateLength, kStateLength,
                fetched_.emplace_back().data());
  }
  first_unread_ = next_ = latest_ == 0 ? 1 : 0;
  return fetched_;
}

runtime::TensorView<1> Workspace::row(int number) const {
  return {log_.data<double>() + int64_t{number} * kStateLength, {kStateLength}, device()};
}

void Workspace::read_back(const NDArray& copy, const NDArray& array) {
  if (!array.device().is_cpu()) copy.copy_from(array);
}

}  // namespace tulle::topi::solvers

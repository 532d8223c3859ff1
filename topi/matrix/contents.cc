#include "matrix/contents.h"

#include <algorithm>
#include <map>

#include "kernels/arrays.h"
#include "tulle/base/error.h"
#include "tulle/runtime/threads.h"

namespace tulle::topi::matrix {

using runtime::Device;
using runtime::NDArray;

Contents::Contents(std::shared_ptr<const StructurePair> structures, const NDArray& data,
                   bool transposed, bool is_pattern, Placement placement)
    : structures_(std::move(structures)),
      data_{
          read_only(data.device() == placement.setting.device ? data : moved(data, Device::cpu())),
          {}},
      transposed_(transposed),
      is_pattern_(is_pattern),
      placement_(std::move(placement)) {
  data_.arrival = runtime::Arrival(data_.array.device());
}

Contents::Awaited Contents::kept(const NDArray& array, Device device) const {
  // A copy between devices is complete on return.
  if (array.device() != device) return {read_only(array.copy(device)), {}};
  return {read_only(array), data_.arrival.after(device)};
}

std::shared_ptr<const Contents> Contents::with_data(const NDArray& data, bool transposed) const {
  return std::make_shared<Contents>(structures_, data, transposed, false, placement_);
}

std::shared_ptr<const Contents> Contents::with_dtype(DataType dtype) const {
  return with_data(converted(data_.get(), dtype), transposed_);
}

std::shared_ptr<const Contents> Contents::with_placement(Placement placement) const {
  const bool stays = placement.setting.device == data_.array.device();
  auto placed = std::make_shared<Contents>(structures_, stays ? data_.array : data(transposed_),
                                           transposed_, is_pattern_, std::move(placement));
  if (stays) placed->data_ = data_;
  return placed;
}

const NDArray& Contents::data(bool transposed, Device device) const {
  const Device home = data_.array.device();
  if (transposed == transposed_ && device == home) return data_.get();
  const auto make = [&] {
    return kept(
        device == home ? structures_->turned(data_.get(), transposed_) : data(transposed, home),
        device);
  };
  return other_data_.get({transposed, device}, make).get();
}

const Structure& Contents::structure_for(bool transposed, const Job& job) const {
  const Structure& shared = structure(transposed);
  if (job.matrix_type != dtype() || !is_byte(dtype()) || !is_byte(job.dense_type) ||
      setting().target->is_cuda()) {
    return shared;
  }
  return fitted_.get(transposed, [&] { return Structure(shared.pattern(), data(transposed)); });
}

DataType Contents::result_type(DataType dense) const {
  if (is_pattern_) {
    if (dense.is_inexact()) return dense;
    return dense == DataType::unsigned_int(64) ? dense : DataType::signed_int(64);
  }
  if (dtype().is_bool() && dense.is_bool()) return dense;
  return result_types_.get(dense, [&] { return product_type(dtype(), dense); });
}

DataType Contents::value_type(DataType dense, DataType result) const {
  return value_types_.get({dense, result}, [&] {
    const DataType natural = result_type(dense);
    if (result != natural && product_type(natural, result) != result) {
      throw TypeError("matmul: out has dtype ", result, ", but the product of ", dtype(), " and ",
                      dense, " needs ", natural, " or a wider dtype");
    }
    const DataType sum = sum_type(result, result);
    const bool only_counts = is_pattern_ || dtype().is_bool();
    return !only_counts && sum_type(dtype(), dense) == sum ? dtype() : sum;
  });
}

Usage Contents::usage(bool transposed, const Plan& usual, int64_t width) const {
  // One thread searches for clusters as long as it multiplies by about half so many columns.
  constexpr int64_t kWidthsPerThread = 2048;
  const auto is_all_ones = [&] {
    // A pattern counts its duplicates.
    if (!is_pattern_ || dtype() != DataType::floating(32)) return false;
    const auto* first = data(transposed_).data<const float>();
    int others = 0;
    for (int64_t i = 0, count = data_.array.size(); i < count; ++i)
      others |= static_cast<int>(first[i] != 1);
    return others == 0;
  };
  const bool is_frequent = setting().prepare && widths_.at(transposed ? 1 : 0) >
                                                    kWidthsPerThread * runtime::get_num_threads();
  // Such as the 100 or 300 of word vectors. There are few of them, so few kernels are compiled.
  constexpr int64_t kLargeProduct = 1 << 24;
  const bool is_round = width % 4 == 0 && width <= 512;
  const bool gets_kernel =
      usual.widths.least == 1 && is_round && data_.array.size() * width >= kLargeProduct;
  return {has_ones_.get({}, is_all_ones), is_frequent, gets_kernel ? width : 0};
}

Plan Contents::plan(bool transposed, const Task& task, int64_t width) const {
  const Structure& side = structure_for(transposed, task.job);
  Plan usual = side.plan(request(transposed, task, width));
  if (!is_refinable(usual)) return usual;
  return side.refined(usual, task.job, setting(), usage(transposed, usual, width));
}

const Selection& Contents::selected(bool transposed, const Task& task, int64_t width) const {
  // However wide, a few products are no sign that more will follow.
  constexpr int64_t kMostCounted = 256;
  const Structure& side = structure_for(transposed, task.job);
  const Selection& usual = side.selected(request(transposed, task, width), true);
  if (!is_refinable(usual.plan)) return usual;
  widths_.at(transposed ? 1 : 0) += std::min(width, kMostCounted);
  return side.refined(usual, task, setting(), usage(transposed, usual.plan, width));
}

NDArray Contents::arranged(bool transposed, const Inspection& inspection, DataType dtype) const {
  const NDArray own = converted(data(transposed), dtype);
  return inspection.sources ? gathered(own, *inspection.sources) : own;
}

const NDArray& Contents::values(bool transposed, const Inspection& inspection,
                                DataType dtype) const {
  const Device home = data_.array.device();
  const Device device = setting().device;
  const auto typed = [&] { return converted(data(transposed, home), dtype); };
  const auto make = [&]() -> Awaited {
    if (inspection.sources) {
      const NDArray& sources = structure(transposed).placed(*inspection.sources, home);
      return kept(gathered(typed(), sources), device);
    }
    if (dtype != this->dtype())
      return plain_values_.get({dtype, transposed}, [&] { return kept(typed(), device); });
    if (transposed == transposed_ && device == home) return data_;
    return kept(data(transposed, device), device);
  };
  return values_.get({&inspection, dtype, transposed}, make).get();
}

std::vector<LayoutMemory> Contents::memory() const {
  std::vector<LayoutMemory> layouts;
  std::map<const Inspection*, size_t> positions;
  values_.for_each([&](const auto& key, const Awaited& values) {
    const Inspection& inspection = *std::get<const Inspection*>(key);
    const bool transposed = std::get<bool>(key);
    const sparse::Pattern& pattern = structure(transposed).pattern();
    const auto bytes_of = [&](const NDArray& array) -> int64_t {
      const void* address = array.data();
      const bool is_csr = setting().device.is_cpu() &&
                          (address == pattern.indptr.data() || address == pattern.indices.data() ||
                           address == data(transposed).data());
      return is_csr ? 0 : array.size() * array.dtype().bytes();
    };
    const auto [position, is_new] = positions.emplace(&inspection, layouts.size());
    if (is_new) {
      int64_t bytes = inspection.sources ? bytes_of(*inspection.sources) : 0;
      for (const NDArray& array : inspection.structure) bytes += bytes_of(array);
      layouts.push_back({inspection.layout, bytes});
    }
    layouts[position->second].bytes += bytes_of(values.array);
  });
  return {layouts.rbegin(), layouts.rend()};
}

}  // namespace tulle::topi::matrix

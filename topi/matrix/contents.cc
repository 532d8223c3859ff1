#include "matrix/contents.h"

#include <map>

#include "tulle/base/error.h"

namespace tulle::topi::matrix {

using runtime::NDArray;

Contents::Contents(std::shared_ptr<const StructurePair> structures, const NDArray& data,
                   bool transposed, bool is_pattern, Placement placement)
    : structures_(std::move(structures)),
      data_(read_only(data)),
      transposed_(transposed),
      is_pattern_(is_pattern),
      placement_(std::move(placement)) {}

std::shared_ptr<const Contents> Contents::with_data(const NDArray& data, bool transposed) const {
  return std::make_shared<Contents>(structures_, data, transposed, false, placement_);
}

std::shared_ptr<const Contents> Contents::with_dtype(DataType dtype) const {
  return with_data(dtype == data_.dtype() ? data_ : sparse::convert_values(data_, dtype),
                   transposed_);
}

std::shared_ptr<const Contents> Contents::with_placement(Placement placement) const {
  return std::make_shared<Contents>(structures_, data_, transposed_, is_pattern_,
                                    std::move(placement));
}

const NDArray& Contents::data(bool transposed) const {
  if (transposed == transposed_) return data_;
  return turned_data_.get({}, [&] { return read_only(structures_->turned(data_, transposed_)); });
}

DataType Contents::result_type(DataType dense) const {
  if (is_pattern_) {
    if (dense.is_float()) return dense;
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

NDArray Contents::arranged(bool transposed, const Inspection& inspection, DataType dtype) const {
  const NDArray& own = data(transposed);
  return arrange_values(inspection,
                        own.dtype() == dtype ? own : sparse::convert_values(own, dtype));
}

const NDArray& Contents::values(bool transposed, const Inspection& inspection,
                                DataType dtype) const {
  const auto place = [&] {
    return placed_on(setting().device, arranged(transposed, inspection, dtype));
  };
  return values_.get({&inspection, dtype, transposed}, [&] {
    return inspection.sources ? place() : plain_values_.get({dtype, transposed}, place);
  });
}

const NDArray& Contents::placed_data() const {
  return plain_values_.get({dtype(), transposed_},
                           [&] { return placed_on(setting().device, data_); });
}

std::vector<LayoutMemory> Contents::memory() const {
  std::vector<LayoutMemory> layouts;
  std::map<const Inspection*, size_t> positions;
  values_.for_each([&](const auto& key, const NDArray& values) {
    const Inspection& inspection = *std::get<const Inspection*>(key);
    const bool transposed = std::get<bool>(key);
    const sparse::Pattern& pattern = structure(transposed).pattern();
    const auto bytes_of = [&](const NDArray& array) -> int64_t {
      const void* address = array.data();
      const bool is_csr = address == pattern.indptr.data() || address == pattern.indices.data() ||
                          address == data(transposed).data();
      return is_csr && setting().device.is_cpu() ? 0 : array.size() * array.dtype().bytes();
    };
    const auto [position, is_new] = positions.emplace(&inspection, layouts.size());
    if (is_new) {
      int64_t bytes = inspection.sources ? bytes_of(*inspection.sources) : 0;
      for (const NDArray& array : inspection.structure) bytes += bytes_of(array);
      layouts.push_back({inspection.layout, bytes});
    }
    layouts[position->second].bytes += bytes_of(values);
  });
  return {layouts.rbegin(), layouts.rend()};
}

}  // namespace tulle::topi::matrix

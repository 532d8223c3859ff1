#include "structure/algebra/arrays.h"

#include <algorithm>
#include <limits>

#include "tulle/te/tensor.h"

namespace tulle::topi::algebra {

using runtime::NDArray;

int64_t total_of(const NDArray& offsets) {
  return *offsets.view({1}, {1}, offsets.size() - 1).copy(runtime::Device::cpu()).data<int64_t>();
}

DataType common_type(DataType a, DataType b) {
  return (placeholder({1}, a)(0) + placeholder({1}, b)(0)).type();
}

DataType index_type_holding(const std::vector<int64_t>& sizes) {
  const int64_t largest = *std::max_element(sizes.begin(), sizes.end());
  return DataType::signed_int(largest <= std::numeric_limits<int32_t>::max() ? 32 : 64);
}

}  // namespace tulle::topi::algebra

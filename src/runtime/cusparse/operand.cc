#include "runtime/cusparse/operand.h"

#if TULLE_USE_CUDA

#include <algorithm>
#include <utility>

#include "runtime/arrays/device_api.h"
#include "runtime/arrays/layout.h"
#include "tulle/base/error.h"

namespace tulle::runtime::cusparse {
namespace {

// cuSPARSE asks only for the alignment of an element, but before CUDA 13.1 it needs this much.
constexpr uintptr_t kAlignment = 16;

}  // namespace

Operand::Operand(const cuda::Session& session, Oriented array, int64_t least_rows, Access access)
    : session_(session), array_(array) {
  const DLTensor& tensor = array.tensor;
  dense_ = {address_of(tensor), value_type(tensor.dtype), std::max(array.rows(), least_rows),
            array.columns()};
  const bool padded = least_rows > array.rows();
  if (!padded && describe_in_place()) return;

  const std::array<int64_t, 2> shape{dense_.rows, dense_.columns};
  const std::optional<int64_t> bytes = checked_size(shape.data(), 2, element_bytes(tensor));
  if (!bytes) throw MemoryError("cannot allocate a copy for cuSPARSE: its size overflows 64 bits");
  dense_.values = copy_.emplace(session, *bytes, "a copy for cuSPARSE").data();
  const bool by_columns = array.transposed || dense_.columns == 1;
  dense_.order = by_columns ? CUSPARSE_ORDER_COL : CUSPARSE_ORDER_ROW;
  dense_.leading = by_columns ? dense_.rows : dense_.columns;
  staged_strides_ = {array.row_axis() == 1 ? dense_.rows : dense_.columns, 1};
  staged_ = tensor;
  staged_.data = dense_.values;
  staged_.byte_offset = 0;
  staged_.strides = staged_strides_.data();
  if (padded) clear();
  if (access == Access::kReadOnly) DeviceApi::of(session.device()).copy(tensor, staged_);
}

bool Operand::describe_in_place() {
  if (reinterpret_cast<uintptr_t>(dense_.values) % kAlignment != 0) return false;
  // cuSPARSE checks the stride even of an axis of length 1, so that gets one which fits.
  const int64_t across =
      dense_.columns == 1 ? dense_.rows : stride_of(array_.tensor, 1 - array_.row_axis());
  int64_t down = stride_of(array_.tensor, array_.row_axis());
  if (dense_.rows == 1) down = array_.transposed || across != 1 ? 1 : dense_.columns;

  const bool by_columns = down == 1 && across >= dense_.rows;
  dense_.order = by_columns ? CUSPARSE_ORDER_COL : CUSPARSE_ORDER_ROW;
  dense_.leading = by_columns ? across : down;
  return by_columns || (across == 1 && down >= dense_.columns && dense_.columns > 1);
}

Dense Operand::columns(int64_t first, int64_t count) const {
  Dense part = dense_;
  const int64_t step = dense_.order == CUSPARSE_ORDER_COL ? dense_.leading : 1;
  part.values = static_cast<char*>(dense_.values) + first * step * element_bytes(array_.tensor);
  part.columns = count;
  return part;
}

void Operand::clear() const {
  const bool by_columns = dense_.order == CUSPARSE_ORDER_COL;
  int64_t runs = by_columns ? dense_.columns : dense_.rows;
  int64_t run = by_columns ? dense_.rows : dense_.columns;
  if (run == dense_.leading) run *= std::exchange(runs, 1);
  const int64_t unit = element_bytes(array_.tensor);
  const cuda::Driver& driver = cuda::driver();
  const CUdeviceptr start = cuda::device_pointer(dense_.values);
  session_.uses(dense_.values);
  cuda::check(runs == 1 ? driver.cuMemsetD8Async(start, 0, run * unit, session_.stream())
                        : driver.cuMemsetD2D8Async(start, dense_.leading * unit, 0, run * unit,
                                                   runs, session_.stream()),
              "clear an array");
}

void Operand::write_back() const {
  if (copy_) DeviceApi::of(session_.device()).copy(staged_, array_.tensor);
}

}  // namespace tulle::runtime::cusparse

#endif

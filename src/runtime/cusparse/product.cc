#include "runtime/cusparse/product.h"

#include "tulle/base/error.h"

#if TULLE_USE_CUDA

#include <algorithm>
#include <limits>

#include "runtime/arrays/layout.h"
#include "runtime/cusparse/operand.h"

namespace tulle::runtime::cusparse {
namespace {

// Before CUDA 13.1 Update 1, SpMM is wrong for very many columns. A power of two keeps each part of
// a batch aligned.
constexpr int64_t kMaxColumns = 32768;
// Before CUDA 13.1, 32-bit positions overflow close to the end of their range.
constexpr int64_t kMaxNarrowSize = std::numeric_limits<int32_t>::max() - (1 << 20);

struct Arguments {
  const DLTensor& data;
  const DLTensor& indices;
  const DLTensor& indptr;
  Oriented dense;
  Oriented result;
};

bool has_type(const DLTensor& tensor, bool is_index, const DLTensor& model) {
  const std::optional<DataType> type = from_dl_type(tensor.dtype);
  return type && type == from_dl_type(model.dtype) && type->bits >= 32 &&
         (is_index ? type->is_signed() : type->is_inexact());
}

/// Topi's calls always pass, but anyone may call a registered function.
Arguments read(const Value* values, int count) {
  if (count != 7) throw TypeError(kProductName, ": takes 7 arguments, but got ", count);
  const Arguments given{values[0].as_tensor(),
                        values[1].as_tensor(),
                        values[2].as_tensor(),
                        {values[3].as_tensor(), values[5].as_int() != 0},
                        {values[4].as_tensor(), values[6].as_int() != 0}};
  for (int i = 0; i < 5; ++i) {
    const DLTensor& tensor = values[i].as_tensor();
    const bool is_index = i == 1 || i == 2;
    if (device_of(tensor).type != kDLCUDA || device_of(tensor) != device_of(given.data)) {
      throw ValueError("cuSPARSE needs all arrays on one GPU, but one is on ",
                       device_of(tensor).name(), ". Build for the target cuda.");
    }
    if (!has_type(tensor, is_index, is_index ? given.indices : given.data)) {
      throw TypeError(kProductName, ": argument ", i + 1, " cannot be ",
                      dl_type_name(tensor.dtype));
    }
    if (tensor.ndim != 1 && (i < 3 || tensor.ndim != 2))
      throw ValueError(kProductName, ": argument ", i + 1, " cannot have rank ", tensor.ndim);
  }
  if (given.result.rows() != given.indptr.shape[0] - 1 ||
      given.result.columns() != given.dense.columns() || values[4].access() == Access::kReadOnly) {
    throw ValueError(kProductName, ": the result must be writable, with ",
                     given.indptr.shape[0] - 1, " rows and ", given.dense.columns(),
                     " columns, but has ", format_layout(given.result.tensor));
  }
  return given;
}

void multiply_entries(const cuda::Session& session, const Handle& handle, const Arguments& given,
                      int64_t entries, const Operand& result) {
  const int64_t rows = given.result.rows();
  const int64_t width = given.result.columns();
  const bool narrow = given.indices.dtype.bits == 32;
  const int64_t largest = std::max({entries, rows, given.dense.rows()});
  if (narrow && largest > kMaxNarrowSize) {
    throw ValueError("with int32 indices, cuSPARSE takes at most ", kMaxNarrowSize,
                     " rows, columns and entries, but got ", largest, ". Use int64 indices.");
  }
  const Operand data = Operand::input(session, {given.data});
  const Operand indices = Operand::input(session, {given.indices});
  const Operand indptr = Operand::input(session, {given.indptr});
  // Descriptors refuse more entries than the matrix has places, which modules of version 1 pass.
  const Operand dense = Operand::input(session, given.dense, (entries + rows - 1) / rows);
  const Csr matrix{data.dense().values, indices.dense().values, indptr.dense().values,
                   narrow ? CUSPARSE_INDEX_32I : CUSPARSE_INDEX_64I, entries};
  for (int64_t first = 0; first < width; first += kMaxColumns) {
    const int64_t count = std::min(kMaxColumns, width - first);
    handle.multiply(matrix, dense.columns(first, count), result.columns(first, count));
  }
}

}  // namespace

void multiply(const Value* arguments, int count) {
  const Arguments given = read(arguments, count);
  const cuda::Session session(device_of(given.data));
  const Handle handle(session);
  if (given.result.rows() == 0 || given.result.columns() == 0) return;
  const Operand result = Operand::output(session, given.result);
  const int64_t entries = std::min(given.data.shape[0], given.indices.shape[0]);
  // cuSPARSE does not promise that a beta of 0 hides the NaNs which fresh memory may hold.
  result.clear();
  if (entries > 0 && given.dense.rows() > 0)
    multiply_entries(session, handle, given, entries, result);
  result.write_back();
}

}  // namespace tulle::runtime::cusparse

#else

namespace tulle::runtime::cusparse {

void multiply(const Value* /*arguments*/, int /*count*/) {
  throw OSError("this build of Tulle cannot call cuSPARSE. Configure it with -DTULLE_USE_CUDA=ON.");
}

}  // namespace tulle::runtime::cusparse

#endif

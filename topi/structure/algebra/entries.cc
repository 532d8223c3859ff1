// One sparse operand, whose entries are visited in the order in which they are stored.
#include <algorithm>

#include "kernels/arrays.h"
#include "kernels/flat.h"
#include "kernels/loops.h"
#include "tulle/base/error.h"
#include "tulle/runtime/operands.h"
#include "tulle/topi/algebra.h"
#include "tulle/topi/conversions.h"
#include "tulle/topi/elementwise.h"

namespace tulle::topi {
namespace {

using runtime::NDArray;
using Subscripts = std::vector<Expr>;
using Visit = std::function<void(const Subscripts& at, const Expr& position)>;

/// Runs `body` on `operands` and the matrix's stored arrays. Its first parameter says whether those
/// are of CSC.
template <typename Body, typename... Parameters>
void run_on_entries(const char* name, const SparseMatrix& a, Loops operands, const NDArray& result,
                    Body body, const Parameters&... parameters) {
  const auto [data, indices, indptr] = a.stored_arrays();
  operands.read("data", data)
      .read("indices", indices)
      .read("indptr", indptr)
      .write("result", result);
  operands.run(unchecked_target(a.target()), name, body, a.is_stored_by_columns(), parameters...);
}

void for_each_stored(const Frame& frame, bool by_columns, const Visit& visit) {
  const Tensor& indices = frame["indices"];
  frame.for_each_entry(
      frame["indptr"], indices.shape()[0], [&](const Expr& line, const Expr& position) {
        const Expr other = frame.builder.let("other", to_index(indices(position)));
        visit(by_columns ? Subscripts{other, line} : Subscripts{line, other}, position);
      });
}

void write_with_dense(const Frame& frame, bool by_columns, const std::string& name, bool reversed) {
  const Tensor& result = frame["result"];
  const auto store = [&](const Subscripts& at, const Expr& element) {
    std::vector values{cast(result.dtype(), element), cast(result.dtype(), frame["dense"](at))};
    if (reversed) std::swap(values[0], values[1]);
    frame.builder.store(result, at, elementwise_value(name, values));
  };
  frame.for_each_element(result,
                         [&](const Subscripts& at) { store(at, constant(result.dtype(), 0)); });
  for_each_stored(frame, by_columns, [&](const Subscripts& at, const Expr& position) {
    store(at, frame["data"](position));
  });
}

void write_scaled(const Frame& frame, bool by_columns, const std::vector<int>& axes) {
  const DataType type = frame["result"].dtype();
  for_each_stored(frame, by_columns, [&](const Subscripts& at, const Expr& position) {
    Subscripts chosen;
    for (const int axis : axes) chosen.push_back(at[axis]);
    const Expr product = cast(type, frame["data"](position)) * cast(type, frame["dense"](chosen));
    frame.builder.store(frame["result"], {position}, product);
  });
}

void write_dense(const Frame& frame, bool by_columns) {
  const Tensor& dense = frame["result"];
  frame.for_each_element(dense, [&](const Subscripts& at) { frame.builder.store(dense, at, 0); });
  for_each_stored(frame, by_columns, [&](const Subscripts& at, const Expr& position) {
    frame.builder.store(dense, at, frame["data"](position));
  });
}

NDArray checked_operand(const char* user, const char* role, const SparseMatrix& a,
                        const NDArray& dense, const runtime::Shape& shape) {
  if (dense.shape() != shape) {
    throw ValueError(user, ": ", role, " must have shape ",
                     runtime::shape_text(shape.data(), static_cast<int>(shape.size())),
                     ", but has shape ", runtime::shape_text(dense.shape().data(), dense.rank()));
  }
  if (dense.device() != a.device()) {
    throw ValueError(user, ": ", role, " is on ", dense.device().name(), ", but the matrix is on ",
                     a.device().name());
  }
  return dense.is_compact() ? dense : dense.copy();
}

/// The binary operator `name` of every element of the matrix and of `dense`, or the reverse.
NDArray with_dense(const char* name, const SparseMatrix& a, const NDArray& dense, bool reversed) {
  const NDArray operand =
      checked_operand(name, "the dense operand", a, dense, {a.rows(), a.columns()});
  const DataType type = type_of_sum(a.dtype(), dense.dtype());
  NDArray result = NDArray::empty(dense.shape(), type, a.device());
  run_on_entries("with_dense", a, Loops().read("dense", operand), result, write_with_dense, name,
                 reversed);
  return result;
}

/// Multiplies each entry by the element of `factors` that its coordinates along `axes` name.
SparseMatrix scaled(const char* user, const char* role, const SparseMatrix& a,
                    const NDArray& factors, const std::vector<int>& axes) {
  runtime::Shape shape;
  for (const int axis : axes) shape.push_back(axis == 0 ? a.rows() : a.columns());
  const NDArray operand = checked_operand(user, role, a, factors, shape);
  const DataType type = type_of_sum(a.dtype(), factors.dtype());
  const NDArray values = NDArray::empty({a.entries()}, type, a.device());
  run_on_entries("scale", a, Loops().read("dense", operand), values, write_scaled, axes);
  return a.is_stored_by_columns() ? a.transposed().adopting(values).transposed()
                                  : a.adopting(values);
}

/// Starts at `row` and `column`.
void write_diagonal(const Frame& frame, bool /*by_columns*/) {
  StmtBuilder& builder = frame.builder;
  const Tensor& data = frame["data"];
  const Tensor& indices = frame["indices"];
  const Tensor& indptr = frame["indptr"];
  frame.for_each(frame.length("result"), [&](const Expr& at) {
    const Expr row = frame.size("row") + at;
    const Expr column = frame.size("column") + at;
    const Expr end = builder.let("end", to_index(indptr(row + 1)));
    const Expr found = bisect(builder, indptr(row), end,
                              [&](const Expr& i) { return to_index(indices(i)) >= column; });
    builder.store(frame["result"], {at},
                  select(found < end && to_index(indices(found)) == column, data(found),
                         constant(data.dtype(), 0)));
  });
}

}  // namespace

NDArray add(const SparseMatrix& a, const NDArray& dense) {
  return with_dense("add", a, dense, false);
}

NDArray subtract(const SparseMatrix& a, const NDArray& dense) {
  return with_dense("subtract", a, dense, false);
}

NDArray subtract(const NDArray& dense, const SparseMatrix& a) {
  return with_dense("subtract", a, dense, true);
}

SparseMatrix multiply_elements(const SparseMatrix& a, const NDArray& dense) {
  return scaled("multiply_elements", "the dense operand", a, dense, {0, 1});
}

SparseMatrix scale_rows(const SparseMatrix& a, const NDArray& factors) {
  return scaled("scale_rows", "factors", a, factors, {0});
}

SparseMatrix scale_columns(const SparseMatrix& a, const NDArray& factors) {
  return scaled("scale_columns", "factors", a, factors, {1});
}

NDArray diagonal(const SparseMatrix& a, int64_t offset) {
  offset = std::clamp(offset, -a.rows(), a.columns());
  if (a.is_stored_by_columns()) return diagonal(a.transposed(), -offset);
  const int64_t row = std::max<int64_t>(-offset, 0);
  const int64_t column = std::max<int64_t>(offset, 0);
  NDArray result =
      NDArray::empty({std::min(a.rows() - row, a.columns() - column)}, a.dtype(), a.device());
  run_on_entries("diagonal", a, Loops().size("row", row).size("column", column), result,
                 write_diagonal);
  return result;
}

NDArray to_dense(const SparseMatrix& matrix) {
  NDArray result =
      NDArray::empty({matrix.rows(), matrix.columns()}, matrix.dtype(), matrix.device());
  run_on_entries("to_dense", matrix, {}, result, write_dense);
  return result;
}

}  // namespace tulle::topi

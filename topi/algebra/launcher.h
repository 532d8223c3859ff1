// Loops over a matrix's arrays, and their launch on its device.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tulle/te/extern.h"
#include "tulle/topi/conversions.h"

namespace tulle::topi::algebra {

/// What the loops of a kernel are written with. Every length of every tensor is a variable.
struct Frame {
  StmtBuilder& builder;
  const Target& target;
  std::vector<Tensor> inputs;
  std::vector<Expr> numbers;
  std::vector<Tensor> outputs;

  /// One parallel loop from 0 to `count`.
  void for_each(const Expr& count, const std::function<void(const Expr&)>& body) const;
  /// Calls `body` with the subscripts of each element, in parallel.
  void for_each_element(const Tensor& tensor,
                        const std::function<void(const std::vector<Expr>&)>& body) const;
  /// Calls `body(row, position)` for each entry of a matrix, in parallel.
  void for_each_entry(const Tensor& indptr, const Expr& entries,
                      const std::function<void(const Expr&, const Expr&)>& body) const;
  /// Stores `count(i)` at each place of `offsets` but the last, and turns them into offsets.
  void count_into(const Tensor& offsets, const std::function<Expr(const Expr&)>& count) const;
};

class Launcher {
 public:
  using Arrays = std::vector<runtime::NDArray>;

  Launcher(const std::string& target, runtime::Device device);
  explicit Launcher(const SparseMatrix& matrix) : Launcher(matrix.target(), matrix.device()) {}

  runtime::NDArray empty(const runtime::Shape& shape, DataType dtype) const {
    return runtime::NDArray::empty(shape, dtype, device_);
  }

  /// `name` and the arrays' types and ranks determine what `write` does, and it owns its captures.
  /// Subscripts are not checked.
  void run(const std::string& name, const Arrays& inputs, const std::vector<int64_t>& numbers,
           const Arrays& outputs, const std::function<void(const Frame&)>& write) const;

  /// The CSR arrays of the transpose of a matrix with `columns` columns.
  CompressedArrays transpose(const CompressedArrays& rows, int64_t columns) const;

 private:
  const Target& target_;
  runtime::Device device_;
};

/// The last of some int64 offsets. On a GPU it waits for them.
int64_t total_of(const runtime::NDArray& offsets);

/// The type of a sum of two arrays.
DataType common_type(DataType a, DataType b);

/// The narrower of int32 and int64 that holds each of `sizes`.
DataType index_type_holding(const std::vector<int64_t>& sizes);

}  // namespace tulle::topi::algebra

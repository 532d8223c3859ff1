// Operands for measuring a product, and the answer that it must give.
#pragma once

#include <cstdint>
#include <vector>

#include "matrix/trial.h"

namespace tulle::topi::matrix {

/// The dense operand is an outer product of small integers, which every type holds exactly. So one
/// plain loop over the entries gives the answer for all its columns.
class ScratchProduct {
 public:
  /// Throws MemoryError if the device has no room.
  explicit ScratchProduct(const Trial& trial);

  /// Runs `calls` products and waits for them.
  void run(const Trial::Run& product, int64_t calls) const;

  /// Whether `product` writes every element, and as closely as some order of summing would.
  bool is_right(const Trial::Run& product) const;

 private:
  /// Of one row times the operand's first factor.
  struct RowSum {
    double real = 0;
    double magnitude = 0;  ///< The sum of the terms' absolute values.
    uint64_t wrapped = 0;  ///< For an integer result.
    int64_t terms = 0;
  };

  /// Calls `visit(position, row, column)` for each element of the operand or of the result.
  template <typename Visit>
  void for_each_element(int64_t rows, const Visit& visit) const;

  bool transposed_;
  std::vector<int8_t> column_factors_;
  std::vector<RowSum> sums_;
  runtime::NDArray dense_;
  runtime::NDArray out_;
};

}  // namespace tulle::topi::matrix

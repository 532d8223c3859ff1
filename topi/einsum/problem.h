// An expression once it is checked: its indices, its types and its factors.
#pragma once

#include "einsum/factor.h"

namespace tulle::topi::notation {

struct Problem {
  explicit Problem(const graph::Expression& given);

  Goal goal() const;
  std::vector<Outline> outlines() const;
  /// A pattern with these indices, for the target of the operands.
  Factor new_factor(const Indices& indices, const sparse::Columns& coordinates) const;
  /// Any matrix with that target.
  SparseMatrix model() const;

  const graph::Expression& expression;
  Subscripts subscripts;
  /// That of the result.
  DataType type;
  const Arithmetic& arithmetic;
  bool is_dense = true;
  /// Each has an index only once, and values of the arithmetic's type.
  std::vector<Factor> factors;
  /// A mask that is no factor, but is applied to the result.
  std::optional<Factor> filter;

 private:
  void add_operand(const graph::Indexed& operand, Indices indices);
  void add_mask(const graph::Indexed& mask);
  bool gives_dense() const;
};

}  // namespace tulle::topi::notation

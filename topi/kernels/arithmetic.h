// A semiring for one type, as data that can name a kernel or be the attributes of an operator.
#pragma once

#include <string>
#include <tuple>

#include "tulle/te/tensor.h"

namespace tulle::topi {

/// The formulas are those of tulle/te/formula.h. By default it is the ordinary arithmetic of any
/// type.
struct Arithmetic {
  /// That of the operands, and of all partial results.
  DataType type;
  std::string reducer;
  std::string identity;
  std::string combine;
  /// Whether factors may be combined in any order, and reduced before they meet all others.
  bool distributes = true;

  bool is_ordinary() const { return reducer.empty(); }
  Expr add(const Expr& a, const Expr& b) const;
  Expr multiply(const Expr& a, const Expr& b) const;
  Expr zero() const;
  Reducer as_reducer() const;
  /// The same for factors that come in the other order.
  Arithmetic swapped() const;
};

inline auto fields(const Arithmetic& arithmetic) {
  const auto& [type, reducer, identity, combine, distributes] = arithmetic;
  return std::tie(type, reducer, identity, combine, distributes);
}

}  // namespace tulle::topi

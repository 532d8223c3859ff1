// Checks of an operator's operands. `user` is the operator's name, and `role` the operand's.
#pragma once

#include <string>

#include "tulle/base/error.h"
#include "tulle/te/tensor.h"

namespace tulle::topi {

inline void expect_rank(const std::string& user, const char* role, const Tensor& tensor, int rank) {
  if (tensor.rank() != rank)
    throw ValueError(user, ": ", role, " must have rank ", rank, ", but has rank ", tensor.rank());
}

/// Throws if the two sizes are certain to differ. Symbolic ones are left to the checks of each
/// call.
inline void expect_equal(const std::string& user, const char* first, const Expr& a,
                         const char* second, const Expr& b) {
  if (constant_value(a - b).value_or(0) != 0)
    throw ValueError(user, ": ", first, " is ", a, ", but ", second, " is ", b);
}

/// Throws unless the two sizes are certain to be equal.
inline void expect_same(const std::string& user, const char* first, const Expr& a,
                        const char* second, const Expr& b) {
  if (!provably_equal(a, b))
    throw ValueError(user, ": ", first, " is ", a, ", but ", second, " is ", b);
}

}  // namespace tulle::topi

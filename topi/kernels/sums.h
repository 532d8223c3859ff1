// Several sums in one pass.
#pragma once

#include <vector>

#include "tulle/te/tensor.h"

namespace tulle::topi {

/// Sums each of any number of values, of any types.
inline Reducer sums_side_by_side() {
  return {[](std::vector<Expr> sums, const std::vector<Expr>& terms) {
            for (size_t i = 0; i < sums.size(); ++i) sums[i] = sums[i] + terms[i];
            return sums;
          },
          [](const std::vector<DataType>& types) {
            std::vector<Expr> zeros(types.size());
            for (size_t i = 0; i < zeros.size(); ++i) zeros[i] = constant(types[i], 0);
            return zeros;
          }};
}

}  // namespace tulle::topi

// The arguments of a function to be built.
#pragma once

#include <variant>
#include <vector>

#include "tulle/te/tensor.h"

namespace tulle {

/// A tensor argument and the layouts that the built function accepts for it.
struct TensorArgument {
  TensorArgument(Tensor tensor)  // NOLINT(google-explicit-constructor)
      : tensor(std::move(tensor)) {}

  Tensor tensor;
  /// In elements; a variable takes the array's own stride. Empty: compact and row-major.
  std::vector<Expr> strides;
  /// A variable for the first element's offset. Addresses include the offset, so it is set to 0.
  Expr element_offset;
  /// What the address must be a multiple of, in bytes, if more than the element size.
  int alignment = 0;
  /// Whether an input axis of length 1 stands for any length.
  bool broadcast = false;
  /// The shape in other words, or empty. A constant in it fixes the tensor's variable, and a
  /// variable takes the array's length.
  Shape shape;
};

/// A tensor, or a variable to be passed as a scalar. Sizes that the tensors' shapes determine need
/// not be passed. A comparison of sizes is no parameter, but a condition that each call checks.
using Argument = std::variant<TensorArgument, Expr>;

}  // namespace tulle

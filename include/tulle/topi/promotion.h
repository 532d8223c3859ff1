// The types of the results of a graph's operators: NumPy 2's rules, with bfloat16.
#pragma once

#include <vector>

#include "tulle/base/data_type.h"

namespace tulle::topi {

/// The narrowest type that holds the values of both, or else float64.
DataType promoted(DataType a, DataType b);
/// The same for any number of types, from left to right; bool for none.
DataType promoted(const std::vector<DataType>& types);

/// What `type` becomes beside a plain number, which as an array would have the type `number`. The
/// number adapts, unless it is of a higher kind: integers rank above bool, and floats above both.
DataType beside_number(DataType type, DataType number);

/// The narrowest floating type for a function such as exp.
DataType floating_type(const std::vector<DataType>& types);

/// A sparse product of `a` and `b` has the type `own`, which is that of a floating factor even
/// beside wide integers, as in PyTorch. This is NumPy's type for it, which holds those integers.
DataType widened_product_type(DataType own, DataType a, DataType b);

/// That of a sum or a product of many elements: integers and bool get 64 bits.
DataType accumulated_type(DataType type);

}  // namespace tulle::topi

// Floating arithmetic in the precision that Stage::accumulate asks for.
#pragma once

#include <unordered_map>
#include <vector>

#include "te/schedule_node.h"

namespace tulle::lowering {

/// A number as the sum of one or two values of an accumulation's type. The first of two is what
/// plain arithmetic gives, and the second is its error.
using Parts = std::vector<Expr>;

/// For each buffer whose stage hands on its result unrounded, the tensors that hold the parts.
using UnroundedTensors = std::unordered_map<const ir::Buffer*, std::vector<Tensor>>;

/// The number, rounded once. An error that is not finite is left out, so that infinities and NaN
/// are those of plain arithmetic.
Expr rounded(const Parts& parts, DataType type);

/// Turns (p − t) + (a · b − p), which a compensated sum of products has, into a · b − t.
Expr fuse_product_errors(const Expr& expr);

/// The values of a compute with one output, as parts. A sum becomes a reduction of such tuples.
Parts precise_values(const Operation& op, const te::Accumulation& accumulation,
                     const UnroundedTensors& unrounded);

}  // namespace tulle::lowering

// Element-wise algebra on a SparseMatrix, by kernels for its target.
//
// Operands are on one device, and a result has the target of the first sparse one. Dense operands
// have any strides. Types promote as for Expr, and integers wrap. An entry that comes out as zero
// stays stored. Shapes or devices that differ throw ValueError. SparseMatrix::transposed is the
// transpose, and to_csr of it gives its arrays.
#pragma once

#include <optional>
#include <string>
#include <utility>

#include "tulle/te/tensor.h"
#include "tulle/topi/matrix.h"

namespace tulle::topi {

/// Which entries of two matrices a result stores.
enum class Join : uint8_t { kUnion, kIntersection };

/// Applies a binary operator of elementwise.h, such as "maximum", to the entries of a join. An
/// entry that one matrix lacks is zero there. Operands and results are converted to `dtype`, which
/// is by default the type of the operands' sum. A comparison or a logical operator instead gives a
/// bool matrix, which stores only the entries that are true.
SparseMatrix combine(const std::string& name, const SparseMatrix& a, const SparseMatrix& b,
                     Join join, std::optional<DataType> dtype = {});

/// Both matrices on the one pattern of their join, with zeros for the entries that they lack.
std::pair<SparseMatrix, SparseMatrix> align(const SparseMatrix& a, const SparseMatrix& b,
                                            Join join);

/// On the union of the patterns.
SparseMatrix add(const SparseMatrix& a, const SparseMatrix& b);
SparseMatrix subtract(const SparseMatrix& a, const SparseMatrix& b);
/// On their intersection.
SparseMatrix multiply_elements(const SparseMatrix& a, const SparseMatrix& b);

// With a dense matrix of the same shape. Dense results are new, compact and on the device.

runtime::NDArray add(const SparseMatrix& a, const runtime::NDArray& dense);
runtime::NDArray subtract(const SparseMatrix& a, const runtime::NDArray& dense);
runtime::NDArray subtract(const runtime::NDArray& dense, const SparseMatrix& a);
/// Shares the pattern of `a`. The other elements of `dense` are not read.
SparseMatrix multiply_elements(const SparseMatrix& a, const runtime::NDArray& dense);

/// diag(factors) · a and a · diag(factors), which share the pattern of `a`.
SparseMatrix scale_rows(const SparseMatrix& a, const runtime::NDArray& factors);
SparseMatrix scale_columns(const SparseMatrix& a, const runtime::NDArray& factors);

/// The elements [i, i + offset], on the device. There are none if that lies outside the matrix.
runtime::NDArray diagonal(const SparseMatrix& a, int64_t offset = 0);

}  // namespace tulle::topi

// Operators on CSR and BSR matrices.
//
// Products of float16 or bfloat16 are summed in float32 and rounded once. Products of bool, or of
// integers narrower than 32 bits, are int32.
//
// `target` is what the operator will be built for. With -libs=cusparse, floating products are a
// call of cuSPARSE, and their offsets must start at 0 and end at the number of entries.
#pragma once

#include <optional>
#include <vector>

#include "tulle/base/target.h"
#include "tulle/topi/operand.h"

namespace tulle::topi {

/// For `dense` [M, K] and `sparse` [N, K]: dense · sparseᵀ [M, N], or with `sparse_lhs`,
/// sparse · denseᵀ [N, M].
Tensor sparse_dense(const Tensor& dense, const CompressedRows& sparse, bool sparse_lhs = false,
                    const Target& target = {});

/// sparse · dense, for `dense` [K, n] or [K].
Tensor spmm(const CompressedRows& sparse, const Tensor& dense, const Target& target = {});

/// a · b for `b` [K, n], plus one value of `row_bias` per row if given.
Tensor csrmm(const SparseOperand& a, const Tensor& b, const std::optional<Tensor>& row_bias = {},
             const Target& target = {});
/// As csrmm, for `x` [K, 1].
Tensor csrmv(const SparseOperand& a, const Tensor& x, const std::optional<Tensor>& row_bias = {},
             const Target& target = {});

/// data · weightᵀ + bias, with one value of `bias` per row of `weight`.
Tensor dense(const Tensor& data, const SparseOperand& weight,
             const std::optional<Tensor>& bias = {}, const Target& target = {});
Tensor dense(const SparseOperand& data, const Tensor& weight,
             const std::optional<Tensor>& bias = {}, const Target& target = {});

/// dense + sparse, as a dense matrix. CSR only.
Tensor sparse_add(const Tensor& dense, const CompressedRows& sparse, const Target& target = {});

/// The {data, indices, indptr} of the transpose of a CSR matrix with `columns` columns (by
/// default, as many as rows). Its rows are sorted and keep their duplicates.
std::vector<Tensor> sparse_transpose(const CompressedRows& sparse, const Expr& columns = {},
                                     const Target& target = {});

}  // namespace tulle::topi

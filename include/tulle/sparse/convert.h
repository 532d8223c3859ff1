// From the arrays that users hold to checked CSR, and from there to other forms.
#pragma once

#include <optional>

#include "tulle/sparse/pattern.h"

namespace tulle::sparse {

/// A pattern with a value for each entry, compact and on the host.
struct Compressed {
  Pattern pattern;
  runtime::NDArray data;
};

/// What users call the axis that offsets run along, and the other one.
struct AxisNames {
  const char* outer = "rows";
  const char* inner = "columns";
};

/// Of a pattern's offsets and indices: int32 if that holds all three numbers, and else int64.
DataType index_type(int64_t rows, int64_t columns, int64_t entries);

// Each checks and copies arrays with any strides on any device, sorts the rows and adds duplicates.
// Values become `dtype`; without `data` each is 1. A size that is absent is the least that fits.

Compressed compress_rows(std::optional<int64_t> rows, std::optional<int64_t> columns,
                         const std::optional<runtime::NDArray>& data,
                         const runtime::NDArray& indices, const runtime::NDArray& indptr,
                         DataType dtype, AxisNames names = {});
Compressed compress_coordinates(std::optional<int64_t> rows, std::optional<int64_t> columns,
                                const std::optional<runtime::NDArray>& data,
                                const runtime::NDArray& row, const runtime::NDArray& column,
                                DataType dtype);
Compressed compress_dense(const runtime::NDArray& dense, DataType dtype);

struct Transposition {
  Pattern pattern;
  /// For each entry, its position before.
  runtime::NDArray sources;
};

Transposition transpose(const Pattern& pattern);

/// The dense matrix, or its transpose.
runtime::NDArray expand(const Compressed& matrix, bool transposed);
runtime::NDArray diagonal(const Compressed& matrix);

/// What becomes of a finite value that is beyond the range of a floating type.
enum class Overflow : uint8_t {
  kRefuse,    ///< For values that the user gave.
  kInfinity,  ///< For the result of arithmetic, which would overflow in that type too.
};

/// A compact copy on the host. Floating types round to nearest, integer types cut fractions off,
/// and all but zero is true. Throws ValueError for a value that `dtype` cannot hold.
runtime::NDArray convert_values(const runtime::NDArray& data, DataType dtype,
                                Overflow overflow = Overflow::kRefuse);

// For compact host arrays, and int32 or int64 `positions` that are in range.

/// result[i] = data[positions[i]], or zero where that position is -1. It has their shape.
runtime::NDArray gather(const runtime::NDArray& data, const runtime::NDArray& positions);
/// result[positions[i]] = data[i], for a permutation.
runtime::NDArray scatter(const runtime::NDArray& data, const runtime::NDArray& positions);

}  // namespace tulle::sparse

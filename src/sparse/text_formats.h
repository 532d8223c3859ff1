// The reader of each text format. All start at the file's first line.
#pragma once

#include "sparse/line_reader.h"
#include "tulle/sparse/files.h"

namespace tulle::sparse {

/// Mirrors whichever triangle a symmetric file lists, and makes a vector one column. Zeros are
/// stored if a coordinate file lists them, but not those of an array.
MatrixFile read_matrix_market(LineReader& reader, const ReadOptions& options);

/// A line of sizes, one of offsets and one of coordinates.
MatrixFile read_smtx(LineReader& reader);

/// A line of sizes, and then the neighbours of each vertex, counted from 1.
MatrixFile read_metis(LineReader& reader, const ReadOptions& options);

/// Gives the square matrix A[first, second] that reaches the largest id. It is symmetric if the
/// file calls the graph undirected.
MatrixFile read_edge_list(LineReader& reader, const ReadOptions& options);

/// Gives `read(Value())`, for the type that holds the values of `field`.
template <typename Read>
AnyCsr with_value_type(Field field, ReadOptions::Reals reals, const Read& read) {
  if (field == Field::kPattern) return read(float{});
  if (field == Field::kInteger || reals == ReadOptions::Reals::kInt64) return read(int64_t{});
  return reals == ReadOptions::Reals::kFloat32 ? read(float{}) : read(double{});
}

}  // namespace tulle::sparse

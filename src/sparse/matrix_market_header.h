// The banner and the size line of a Matrix Market file.
#pragma once

#include <cstdint>

#include "sparse/line_reader.h"
#include "tulle/sparse/files.h"

namespace tulle::sparse {

struct MatrixMarketHeader {
  enum class Object : uint8_t { kMatrix, kVector };
  enum class Format : uint8_t { kCoordinate, kArray };

  Object object = Object::kMatrix;
  Format format = Format::kCoordinate;
  Field field = Field::kReal;
  Symmetry symmetry = Symmetry::kGeneral;
  int64_t rows = 0;
  int64_t columns = 1;
  /// The lines of data that should follow. Only a claim: nothing is allocated on its word alone.
  int64_t entries = 0;
  int64_t size_line = 0;
};

/// Reads up to and including the size line, and refuses what no supported matrix can be.
MatrixMarketHeader read_matrix_market_header(LineReader& reader, int64_t max_empty_rows);

}  // namespace tulle::sparse

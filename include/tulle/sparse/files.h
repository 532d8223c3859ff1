// Matrices in text files: Matrix Market, DLMC's .smtx, METIS graphs and edge lists.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tulle/sparse/csr.h"

namespace tulle::sparse {

enum class FileFormat : uint8_t { kMatrixMarket, kSmtx, kEdgeList, kMetis };
enum class Field : uint8_t { kReal, kInteger, kPattern, kComplex };
enum class Symmetry : uint8_t { kGeneral, kSymmetric, kSkewSymmetric, kHermitian };

struct MatrixFile {
  /// Reals have the type that was asked for, integers are int64_t, and complex numbers are pairs of
  /// doubles. Each entry of a pattern is a float 1. A file with a symmetry is already mirrored.
  AnyCsr matrix;
  FileFormat format = FileFormat::kMatrixMarket;
  Field field = Field::kReal;
  Symmetry symmetry = Symmetry::kGeneral;
};

struct ReadOptions {
  enum class Reals : uint8_t { kFloat64, kFloat32, kInt64, kUnstated };

  /// What real values become. Each is rounded once, from its text; kInt64 refuses fractions.
  /// kUnstated gives float64, but refuses a whole weight in an edge list that it would round.
  Reals reals = Reals::kUnstated;
  /// Of an edge list: the two columns of ids, then that of the weights, if any. They count from 0.
  /// Empty leaves the choice to the file.
  std::vector<int> columns;
  /// How far gzip data may unpack. Unset, it is `default_unpacked_limit`.
  std::optional<int64_t> max_unpacked_bytes;
  /// CSR spends an offset on every row, so a few bytes could otherwise ask for terabytes.
  int64_t max_empty_rows = int64_t{1} << 27;
};

/// 256 MiB, or 100 times the file's size if that is more. Real matrices pack far less tightly.
int64_t default_unpacked_limit(int64_t stored_bytes);

/// Fills `destination` with the next `wanted` bytes, or fewer at the end, and says how many. Calls
/// never overlap, but may come from any thread.
using ReadBytes = std::function<size_t(char* destination, size_t wanted)>;

/// Reads a text file, plain or gzipped. A Matrix Market banner decides the format, then a name that
/// ends in .mtx, .smtx or .graph, then the first lines. docs/files.md describes what each format
/// may hold.
///
/// Throws OSError if the file cannot be read, MemoryError if it passes a limit or the matrix is too
/// large, and ValueError, with the line number, for anything that is not understood in full.
MatrixFile read_matrix(const std::string& path, const ReadOptions& options = {});

/// The same for plain text from elsewhere, such as an archive.
MatrixFile read_matrix(const std::string& name, ReadBytes read, const ReadOptions& options = {});

/// Matrix Market's lines for `count` zero-based entries. Each value is the shortest text that reads
/// back as itself. `values` is null for a pattern.
std::string matrix_market_lines(const int64_t* rows, const int64_t* columns, const double* values,
                                size_t count);
std::string matrix_market_lines(const int64_t* rows, const int64_t* columns, const int64_t* values,
                                size_t count);
std::string matrix_market_lines(const int64_t* rows, const int64_t* columns,
                                const std::complex<double>* values, size_t count);

}  // namespace tulle::sparse

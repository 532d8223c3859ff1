#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "sparse/fields.h"
#include "sparse/row_order.h"
#include "sparse/text_formats.h"
#include "tulle/sparse/convert.h"

namespace tulle::sparse {
namespace {

struct Sizes {
  int64_t rows;
  int64_t columns;
  int64_t entries;
  int64_t line;
};

Sizes read_sizes(LineReader& reader) {
  std::string text;
  while (Fields(text, reader).at_end()) {
    const std::optional<std::string_view> line = reader.next();
    if (!line) throw ValueError(reader.path(), ": the file is empty");
    text = *line;
  }
  std::replace(text.begin(), text.end(), ',', ' ');
  Fields line(text, reader);
  const Sizes sizes{line.size("number of rows"), line.size("number of columns"),
                    line.size("number of entries"), reader.line_number()};
  line.expect_end("the shape and the number of entries");
  return sizes;
}

/// Grows with the line, so nothing is allocated on the word of the sizes.
template <typename Index>
std::vector<Index> read_offsets(LineReader& reader, const Sizes& sizes) {
  std::optional<Fields> line = next_data_line(reader);
  if (!line) reader.fail("the file ends before its row offsets");
  std::vector<Index> offsets;
  while (!line->at_end()) {
    const int64_t offset = line->integer("offset");
    if (offsets.empty() && offset != 0) reader.fail("the first offset is ", offset, ", not 0");
    if (!offsets.empty() && (offset < offsets.back() || offset > sizes.entries)) {
      reader.fail("offset ", offsets.size(), " is ", offset, " (valid: ", offsets.back(), "..",
                  sizes.entries, ")");
    }
    offsets.push_back(static_cast<Index>(offset));
  }
  if (static_cast<int64_t>(offsets.size()) - 1 != sizes.rows) {
    reader.fail("there are offsets for ", offsets.size() - 1, " rows, but line ", sizes.line,
                " declares ", sizes.rows);
  }
  if (offsets.back() != sizes.entries) {
    reader.fail("the last offset is ", offsets.back(), ", but line ", sizes.line, " declares ",
                sizes.entries, " entries");
  }
  return offsets;
}

template <typename Index>
std::vector<Index> read_coordinates(LineReader& reader, const Sizes& sizes) {
  std::vector<Index> coordinates;
  for (std::optional<Fields> line = next_data_line(reader); line && !line->at_end();) {
    const int64_t column = line->integer("column");
    if (column < 0 || column >= sizes.columns) {
      reader.fail("the column of entry ", coordinates.size(), " is ", column,
                  ", but the matrix has ", sizes.columns, " columns, counted from 0");
    }
    coordinates.push_back(static_cast<Index>(column));
  }
  if (static_cast<int64_t>(coordinates.size()) != sizes.entries) {
    reader.fail("there are ", coordinates.size(), " entries, but line ", sizes.line, " declares ",
                sizes.entries);
  }
  return coordinates;
}

template <typename Index>
AnyCsr read_pattern(LineReader& reader, const Sizes& sizes) {
  Csr<Index, float> csr{sizes.rows, sizes.columns, read_offsets<Index>(reader, sizes),
                        read_coordinates<Index>(reader, sizes)};
  if (next_data_line(reader)) reader.fail("the file goes on after its line of columns");
  csr.data.assign(csr.indices.size(), 1);
  return sort_and_add_duplicates(std::move(csr));
}

}  // namespace

MatrixFile read_smtx(LineReader& reader) {
  const Sizes sizes = read_sizes(reader);
  reader.allow_long_lines();
  const bool is_narrow = index_type(sizes.rows, sizes.columns, sizes.entries).bits == 32;
  return {is_narrow ? read_pattern<int32_t>(reader, sizes) : read_pattern<int64_t>(reader, sizes),
          FileFormat::kSmtx, Field::kPattern};
}

}  // namespace tulle::sparse

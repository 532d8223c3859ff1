#include <algorithm>
#include <optional>
#include <utility>
#include <variant>

#include "sparse/entry_batches.h"
#include "sparse/fields.h"
#include "sparse/mirror_images.h"
#include "sparse/text_formats.h"

namespace tulle::sparse {
namespace {

struct Header {
  int64_t vertices = 0;
  int64_t edges = 0;
  /// A vertex's size and weights, which precede its neighbours and have no place in the matrix.
  int64_t leading_numbers = 0;
  bool has_edge_weights = false;
  int64_t line = 0;
};

Header read_header(LineReader& reader, const ReadOptions& options) {
  std::optional<Fields> line = next_data_line(reader);
  if (!line) throw ValueError(reader.path(), ": the file is empty");
  Header header{line->size("number of vertices"), line->size("number of edges")};
  header.line = reader.line_number();
  const int64_t format = line->at_end() ? 0 : line->size("format");
  if (format > 111 || format / 10 % 10 > 1 || format % 10 > 1) {
    reader.fail("the format is ", format, ", but should be up to three digits, each 0 or 1");
  }
  const int64_t weights = line->at_end() ? 1 : line->size("number of vertex weights");
  line->expect_end("the numbers of vertices and edges, the format and the number of weights");
  header.leading_numbers = format / 100 + format / 10 % 10 * std::clamp(weights, {1}, kMaxCount);
  header.has_edge_weights = format % 10 == 1;
  if (header.vertices >= kMaxCount || header.edges > kMaxCount / 2 ||
      header.vertices - 2 * header.edges > options.max_empty_rows) {
    reader.fail<MemoryError>(header.vertices, " vertices with ", header.edges,
                             " edges are too many");
  }
  return header;
}

/// A blank line is a vertex without neighbours, and such lines may be missing at the end.
template <typename Value>
AnyCsr read_neighbours(LineReader& reader, const Header& header) {
  EntryBatches<int32_t, Value> batches;
  int64_t listed = 0;
  for (int64_t vertex = 0; const std::optional<std::string_view> text = reader.next();) {
    if (trim(*text).substr(0, 1) == "%") continue;
    Fields line(*text, reader);
    const int64_t row = vertex++;
    if (line.at_end()) continue;
    if (row >= header.vertices) {
      reader.fail("the file goes on after the ", header.vertices, " vertices that line ",
                  header.line, " declares");
    }
    for (int64_t i = 0; i < header.leading_numbers; ++i) line.integer("vertex's weight");
    for (; !line.at_end(); ++listed) {
      const int64_t neighbour = line.integer("neighbour");
      if (neighbour < 1 || neighbour > header.vertices) {
        reader.fail("the neighbour is ", neighbour, " (valid: 1..", header.vertices, ")");
      }
      const Value weight = header.has_edge_weights ? line.number<Value>("edge's weight") : 1;
      append(batches, {static_cast<int32_t>(row), static_cast<int32_t>(neighbour - 1), weight});
    }
  }
  if (listed != 2 * header.edges) {
    reader.fail("the file lists ", listed, " neighbours, but the ", header.edges,
                " edges that line ", header.line, " declares make ", 2 * header.edges);
  }
  return collect_rows(reader.path(), header.vertices, header.vertices, Symmetry::kGeneral,
                      std::move(batches));
}

MatrixFile read_graph(LineReader& reader, const ReadOptions& options) {
  const Header header = read_header(reader, options);
  reader.allow_long_lines();
  const Field field = header.has_edge_weights ? Field::kInteger : Field::kPattern;
  AnyCsr matrix = header.has_edge_weights ? read_neighbours<int64_t>(reader, header)
                                          : read_neighbours<float>(reader, header);
  const Asymmetry asymmetry = std::visit([](auto& csr) { return find_asymmetry(csr); }, matrix);
  if (const auto& entry = asymmetry.lone ? asymmetry.lone : asymmetry.unequal) {
    throw ValueError(reader.path(), ": the vertices ", entry->first + 1, " and ", entry->second + 1,
                     " do not list each other alike");
  }
  return {std::move(matrix), FileFormat::kMetis, field, Symmetry::kSymmetric};
}

}  // namespace

MatrixFile read_metis(LineReader& reader, const ReadOptions& options) {
  try {
    return read_graph(reader, options);
  } catch (const ValueError& error) {
    throw ValueError(error.what(),
                     ". It was read as a METIS graph; for an edge list, pass columns");
  }
}

}  // namespace tulle::sparse

#include "sparse/matrix_market_header.h"

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "sparse/fields.h"

namespace tulle::sparse {
namespace {

using Header = MatrixMarketHeader;

template <typename Choice>
Choice choose(const LineReader& reader, std::string_view what, std::string_view word,
              std::initializer_list<std::pair<std::string_view, Choice>> choices) {
  std::string valid;
  for (const auto& [name, choice] : choices) {
    if (name == lowercase(word)) return choice;
    valid.append(valid.empty() ? "" : ", ").append(name);
  }
  reader.fail("the banner's ", what, " is ", word.empty() ? "missing" : quote(word),
              " (valid: ", valid, ")");
}

/// The words after "%%MatrixMarket". Some collections write it with a single '%'.
Fields find_banner(LineReader& reader) {
  while (const std::optional<std::string_view> line = reader.next()) {
    Fields fields(*line, reader);
    std::string first = lowercase(fields.word());
    if (first.empty()) continue;
    const bool is_comment = first.front() == '%';
    first.erase(0, first.find_first_not_of('%'));
    if (first.empty()) first = lowercase(fields.word());
    if (first == "matrixmarket") return fields;
    if (is_comment) continue;
    reader.fail("not a Matrix Market file: expected '%%MatrixMarket', but found ", quote(*line));
  }
  throw ValueError(reader.path(), ": the file is empty, or has no '%%MatrixMarket' line");
}

void read_banner(LineReader& reader, Header& header) {
  Fields banner = find_banner(reader);
  header.object = choose<Header::Object>(
      reader, "object", banner.word(),
      {{"matrix", Header::Object::kMatrix}, {"vector", Header::Object::kVector}});
  header.format = choose<Header::Format>(
      reader, "format", banner.word(),
      {{"coordinate", Header::Format::kCoordinate}, {"array", Header::Format::kArray}});
  header.field = choose<Field>(reader, "field", banner.word(),
                               {{"real", Field::kReal},
                                {"double", Field::kReal},
                                {"integer", Field::kInteger},
                                {"unsigned-integer", Field::kInteger},
                                {"complex", Field::kComplex},
                                {"pattern", Field::kPattern}});
  header.symmetry =
      choose<Symmetry>(reader, "symmetry", banner.word(),
                       {{"general", Symmetry::kGeneral},
                        {"symmetric", Symmetry::kSymmetric},
                        {"skew-symmetric", Symmetry::kSkewSymmetric},
                        {"hermitian", header.field == Field::kComplex ? Symmetry::kHermitian
                                                                      : Symmetry::kSymmetric}});
  banner.expect_end("object, format, field and symmetry in the banner");

  if (header.field == Field::kPattern && header.format == Header::Format::kArray) {
    reader.fail("a pattern needs the coordinate format");
  }
  if (header.field == Field::kPattern && header.symmetry == Symmetry::kSkewSymmetric) {
    reader.fail("a pattern has no signs, so it cannot be skew-symmetric");
  }
}

/// An array lists every element, or one triangle if it has a symmetry.
int64_t array_entries(const LineReader& reader, const Header& header) {
  int64_t elements = 0;
  if (__builtin_mul_overflow(header.rows, header.columns, &elements)) {
    reader.fail<MemoryError>("an array of ", header.rows, " x ", header.columns, " is too large");
  }
  if (header.symmetry == Symmetry::kGeneral) return elements;
  const int64_t below_diagonal = (elements - header.rows) / 2;
  return below_diagonal + (header.symmetry == Symmetry::kSkewSymmetric ? 0 : header.rows);
}

void read_sizes(LineReader& reader, Header& header, int64_t max_empty_rows) {
  std::optional<Fields> line = next_data_line(reader);
  if (!line) reader.fail("the file ends before its size line");
  header.size_line = reader.line_number();
  const bool is_array = header.format == Header::Format::kArray;
  header.rows = line->size("number of rows");
  if (header.object == Header::Object::kMatrix) header.columns = line->size("number of columns");
  if (!is_array) header.entries = line->size("number of entries");
  line->expect_end(is_array ? "the shape of the array" : "the shape and the number of entries");

  if (header.symmetry != Symmetry::kGeneral && header.rows != header.columns) {
    reader.fail("a matrix with a symmetry is square, but this one is ", header.rows, " x ",
                header.columns);
  }
  if (is_array) header.entries = array_entries(reader, header);
  // An entry and its mirror image fill two rows at most. The file has to deliver the entries that
  // it claims before any offset is allocated.
  if (std::max<int64_t>(header.rows - max_empty_rows, 0) / 2 > header.entries) {
    reader.fail<MemoryError>(header.rows, " rows are too many for ", header.entries,
                             " entries: the limit is ", max_empty_rows, " empty rows");
  }
}

}  // namespace

MatrixMarketHeader read_matrix_market_header(LineReader& reader, int64_t max_empty_rows) {
  Header header;
  read_banner(reader, header);
  read_sizes(reader, header, max_empty_rows);
  return header;
}

}  // namespace tulle::sparse

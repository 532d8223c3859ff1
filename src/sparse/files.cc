#include "tulle/sparse/files.h"

#include <algorithm>
#include <array>
#include <new>
#include <string_view>
#include <utility>

#include "sparse/fields.h"
#include "sparse/input_file.h"
#include "sparse/line_reader.h"
#include "sparse/table.h"
#include "sparse/text_formats.h"
#include "tulle/sparse/scarce_memory.h"

namespace tulle::sparse {
namespace {

using FirstLines = std::array<std::string_view, 4>;

/// Without blank ones, and without the blanks before each.
FirstLines first_lines(std::string_view text) {
  FirstLines lines;
  for (std::string_view& line : lines) {
    text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t\r\n")));
    line = take_line(text);
  }
  return lines;
}

bool has_suffix(const std::string& name, std::string_view suffix) {
  const std::string lower = lowercase(name);
  const size_t dot = lower.rfind(suffix);
  if (dot == std::string::npos) return false;
  const std::string rest = lower.substr(dot + suffix.size());
  return rest.empty() || rest == ".gz" || rest == ".bz2" || rest == ".xz";
}

/// Looks past other comments too: as an edge list, such a file would read without an error.
bool has_banner(std::string_view text) {
  while (!text.empty()) {
    const std::string_view line = take_line(text);
    const size_t start = line.find_first_not_of(" \t%#\"");
    if (start == std::string_view::npos) continue;
    if (lowercase(line.substr(start, 12)) == "matrixmarket") return true;
    if (line.find_first_of("%#") > start) break;
    // A banner whose first word is damaged still has the others.
    const std::string words = lowercase(line);
    for (const char* sign : {"matrix coordinate ", "matrix array "}) {
      if (words.find(sign) != std::string::npos) return true;
    }
  }
  return false;
}

/// The third line starts with a type such as RSA, and the fourth holds Fortran's formats.
bool is_harwell_boeing(const FirstLines& lines) {
  const std::string type = lowercase(lines[2].substr(0, 4));
  return type.size() == 4 && type.find_first_of("rcpiq") == 0 &&
         type.find_first_of("surhz", 1) == 1 && type.find_first_of("ae", 2) == 2 &&
         type[3] == ' ' && lines[3].substr(0, 1) == "(";
}

/// Only the sizes have commas, and the offsets start at 0.
bool is_smtx(const FirstLines& lines) {
  return lines[0].find_first_not_of("0123456789, \t") == std::string_view::npos &&
         std::count(lines[0].begin(), lines[0].end(), ',') == 2 && lines[1].substr(0, 1) == "0" &&
         lines[1].find(',') == std::string_view::npos;
}

/// For a file with METIS's suffix, which edge lists have too. Their rows are all alike, and those
/// of a METIS graph are as long as its first only if it has as many edges as vertices.
bool is_metis(std::string_view text) {
  Cells sizes;
  bool is_ragged = false;
  while (!text.empty() && !is_ragged) {
    const std::string_view line = take_line(text);
    const Cells cells = split_prose(line, kBlanks);
    if (!sizes.empty()) {
      is_ragged = !cells.empty() && cells.size() != sizes.size();
    } else if (trim(line).substr(0, 1) == "#" ||
               !std::all_of(cells.begin(), cells.end(), is_number)) {
      return false;
    } else {
      sizes = cells;
    }
  }
  if (sizes.size() < 2 || sizes[0] == "0") return false;
  return is_ragged || (sizes[0] == sizes[1] && !is_listed(sizes[0], "1 2"));
}

/// Formats of graphs that could pass for an edge list under a title, or that get a poor message.
void refuse_other_graph_formats(const std::string& path, const FirstLines& lines) {
  const std::string first = lowercase(lines[0]);
  const auto starts = [&](std::string_view start) { return first.rfind(start, 0) == 0; };
  const bool is_pajek = std::any_of(lines.begin(), lines.end(), [](std::string_view line) {
    return is_listed(lowercase(line.substr(0, line.find_first_of(" \t"))),
                     "*network *vertices *edges *arcs *edgeslist *arcslist");
  });
  const char* const format = is_pajek                                ? "a Pajek network"
                             : starts("<?xml") || starts("<graphml") ? "XML"
                             : starts("{") || starts("[[") || starts("[{") || first == "[" ? "JSON"
                             : starts("graph [") || (first == "graph" && lines[1] == "[")  ? "GML"
                                                                                          : nullptr;
  if (format == nullptr) return;
  throw ValueError(path, ": this is ", format, ", which is not supported. Save the edges as CSV, ",
                   "or load the graph with NetworkX and pass its to_scipy_sparse_array to ",
                   "tulle.sparse");
}

FileFormat recognize(const LineReader& reader, const ReadOptions& options) {
  const std::string_view head = reader.peek();
  if (has_banner(head)) return FileFormat::kMatrixMarket;
  const FirstLines lines = first_lines(head);
  if (is_harwell_boeing(lines)) {
    throw ValueError(reader.path(), ": Harwell-Boeing and Rutherford-Boeing files are read ",
                     "by Python's tulle.read alone, and only with their usual header. Use the ",
                     "matrix's Matrix Market version");
  }
  if (has_suffix(reader.path(), ".mtx") || has_suffix(reader.path(), ".mm"))
    return FileFormat::kMatrixMarket;
  if (has_suffix(reader.path(), ".smtx") || is_smtx(lines)) return FileFormat::kSmtx;
  if (lines[0].find('\0') != std::string_view::npos ||
      lines[1].find('\0') != std::string_view::npos ||
      lines[2].find('\0') != std::string_view::npos) {
    throw ValueError(reader.path(), ": not a matrix file of a known format; it starts with ",
                     quote(head));
  }
  refuse_other_graph_formats(reader.path(), lines);
  const bool may_be_metis =
      has_suffix(reader.path(), ".graph") || has_suffix(reader.path(), ".metis");
  return may_be_metis && options.columns.empty() && is_metis(head) ? FileFormat::kMetis
                                                                   : FileFormat::kEdgeList;
}

MatrixFile read_text(const std::string& name, ReadBytes read, const ReadOptions& options) {
  LineReader reader(name, std::move(read));
  const FileFormat format = recognize(reader, options);
  if (format == FileFormat::kEdgeList) return read_edge_list(reader, options);
  if (!options.columns.empty()) {
    throw ValueError(name, ": columns is for edge lists, and this file is none");
  }
  if (format == FileFormat::kMatrixMarket) return read_matrix_market(reader, options);
  return format == FileFormat::kSmtx ? read_smtx(reader) : read_metis(reader, options);
}

template <typename Read>
MatrixFile reporting_lack_of_memory(const std::string& name, const Read& read) {
  prepare_to_throw();
  try {
    return read();
  } catch (const std::bad_alloc&) {
    throw MemoryError(name, ": no memory for the matrix");
  }
}

}  // namespace

int64_t default_unpacked_limit(int64_t stored_bytes) {
  constexpr int64_t kAlwaysAllowed = int64_t{256} << 20;
  constexpr int64_t kRatio = 100;
  return std::max(kAlwaysAllowed, kRatio * std::min(stored_bytes, INT64_MAX / kRatio));
}

MatrixFile read_matrix(const std::string& name, ReadBytes read, const ReadOptions& options) {
  return reporting_lack_of_memory(name, [&] { return read_text(name, std::move(read), options); });
}

MatrixFile read_matrix(const std::string& path, const ReadOptions& options) {
  return reporting_lack_of_memory(path, [&] {
    InputFile file(path, options.max_unpacked_bytes);
    const auto read = [&](char* into, size_t wanted) { return file.read(into, wanted); };
    return read_text(path, read, options);
  });
}

}  // namespace tulle::sparse

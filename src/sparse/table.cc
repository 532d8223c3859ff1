#include "sparse/table.h"

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <string>

#include "sparse/fields.h"

namespace tulle::sparse {
namespace {

/// In lower case, without spaces and punctuation.
std::string plain_name(std::string_view name) {
  std::string plain = lowercase(name);
  const auto is_other = [](char c) { return (c < 'a' || c > 'z') && (c < '0' || c > '9'); };
  plain.erase(std::remove_if(plain.begin(), plain.end(), is_other), plain.end());
  return plain;
}

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

bool names_an_end(std::string_view name) {
  const std::string plain = plain_name(name);
  for (const std::string_view end : {"source", "src", "from", "target", "dst", "dest",
                                     "destination", "tgt", "to", "row", "col", "column"}) {
    if (plain.compare(0, end.size(), end) == 0 &&
        is_one_of(plain.substr(end.size()), {"", "id", "nid", "node", "nodeid", "index"})) {
      return true;
    }
  }
  return is_one_of(plain, {"u", "v", "i", "j", "node1", "node2", "id1", "id2"});
}

bool names_a_weight(std::string_view name) {
  return is_one_of(plain_name(name), {"weight", "weights", "edgeweight", "w", "value", "values",
                                      "val", "data", "sign"});
}

/// Row numbers, as pandas and R write them, and Gephi's notes on an edge.
bool names_a_label(std::string_view name) {
  return is_one_of(plain_name(name), {"", "unnamed0", "index", "id", "label"});
}

bool starts_like_a_number(std::string_view cell) {
  return cell.find_first_of("0123456789+-.") == 0;
}

/// `line` starts with a quote. A doubled one inside stays doubled: no number holds it.
std::string_view take_quoted(std::string_view& line, const Place& place) {
  size_t close = line.find('"', 1);
  while (close != std::string_view::npos && line.substr(close, 2) == "\"\"") {
    close = line.find('"', close + 2);
  }
  if (close == std::string_view::npos) place.fail("the quote in ", quote(line), " is not closed");
  const std::string_view cell = line.substr(1, close - 1);
  line.remove_prefix(close + 1);
  return cell;
}

std::string_view trim(std::string_view text) {
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

}  // namespace

bool starts_a_comment(std::string_view text) {
  if (text.empty() || (text.front() != '#' && text.front() != '%')) return false;
  const std::string_view word = text.substr(0, text.find_first_of(" \t,;|"));
  const bool is_error_value =
      word.size() > 3 && (word.back() == '!' || word.back() == '?') &&
      word.find_first_of("abcdefghijklmnopqrstuvwxyz#", 1) == std::string_view::npos;
  return !is_error_value && !is_one_of(word, {"#N/A", "#NV"});
}

char find_separator(std::string_view line) {
  std::string bare;
  bool is_quoted = false;
  for (size_t i = 0; i < line.size() && (is_quoted || !starts_a_comment(line.substr(i))); ++i) {
    const char c = line[i];
    if (c == '"') is_quoted = !is_quoted;
    if (!is_quoted) bare += c;
  }
  const auto holds = [&](std::string_view part) { return bare.find(part) != std::string::npos; };
  if (holds(";")) return ';';
  if (holds("|")) return '|';
  if (holds(",") && (!holds("\t") || holds(",\t") || trim(bare).find('\t') == std::string::npos)) {
    return ',';
  }
  // Names may hold spaces or be empty. Among numbers, tabs and spaces are often mixed.
  return holds("\t") && !starts_like_a_number(trim(bare)) ? '\t' : kBlanks;
}

void split_cells(std::string_view line, char separator, const Place& place, Cells& cells) {
  const bool by_blanks = separator == kBlanks;
  const auto separates = [&](char c) { return by_blanks ? is_blank(c) : c == separator; };
  const auto skip_padding = [&] {
    while (!line.empty() && is_blank(line.front()) && (by_blanks || line.front() != separator)) {
      line.remove_prefix(1);
    }
  };
  cells.clear();
  for (skip_padding(); !line.empty() && !starts_a_comment(line); skip_padding()) {
    const bool is_quoted = line.front() == '"';
    if (is_quoted) cells.push_back(trim(take_quoted(line, place)));
    const size_t length = std::find_if(line.begin(), line.end(), separates) - line.begin();
    const std::string_view text = trim(line.substr(0, length));
    if (is_quoted && !text.empty()) place.fail(quote(text), " follows a closing quote");
    if (!is_quoted) cells.push_back(text);
    line.remove_prefix(std::min(line.size(), length + 1));
  }
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
}

bool is_header(const Cells& cells) {
  return std::none_of(cells.begin(), cells.end(), starts_like_a_number);
}

bool names_both_ends(const Cells& names) {
  return std::count_if(names.begin(), names.end(), names_an_end) == 2;
}

std::vector<int> choose_columns(const Cells& names, const Place& place) {
  if (names.size() == 2 && !names[0].empty()) return {0, 1};
  const bool ends_are_named = names_both_ends(names);
  std::vector<int> columns;
  std::optional<int> weight;
  for (int column = 0; column < static_cast<int>(names.size()); ++column) {
    const std::string_view name = names[column];
    const bool is_end = ends_are_named
                            ? names_an_end(name)
                            : columns.size() < 2 && !names_a_label(name) && !names_a_weight(name);
    if (is_end) {
      columns.push_back(column);
    } else if (names_a_weight(name) && !weight) {
      weight = column;
    } else if (!names_a_label(name)) {
      place.fail("it is not clear whether column ", column, ", ", quote(name),
                 ", holds weights. Pass columns=(first, second) or (first, second, weight), ",
                 "counting from 0");
    }
  }
  if (columns.size() != 2) {
    place.fail("the header names no two columns of ids. Pass columns=(first, second), counting ",
               "from 0");
  }
  if (weight) columns.push_back(*weight);
  return columns;
}

}  // namespace tulle::sparse

#include "sparse/table.h"

#include <algorithm>
#include <optional>
#include <string>

#include "sparse/column_names.h"
#include "sparse/fields.h"

namespace tulle::sparse {
namespace {

bool starts_like_a_number(std::string_view cell) {
  return cell.find_first_of("0123456789+-.") == 0;
}

bool are_names(const Cells& cells) {
  return std::any_of(cells.begin(), cells.end(), [](auto cell) { return !cell.empty(); }) &&
         std::none_of(cells.begin(), cells.end(), starts_like_a_number);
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

struct Line {
  std::string_view text;
  int64_t number;
};

bool looks_like_an_edge(const Cells& cells, char separator) {
  if (std::count_if(cells.begin(), cells.end(), is_number) < 2) return false;
  // "Week 3 of 2024" does not.
  return separator != kBlanks || is_number(cells[0]) ||
         (is_number(cells[1]) && is_number(cells[2]));
}

Cells cells_of(const Line& line) { return split_prose(line.text, find_separator(line.text)); }

/// `above` are the rows before `edge`, none of which names both ids.
int64_t count_plain_title_lines(std::vector<Line> above, const Line& edge) {
  const size_t width = cells_of(edge).size();
  const Cells last = cells_of(above.back());
  const bool touches = above.back().number + 1 == edge.number;
  Line start = edge;
  if (is_header(last) && (last.size() == width || (touches && last.size() > 1))) {
    start = above.back();
    above.pop_back();
  }
  for (size_t i = 0; i < above.size(); ++i) {
    const Cells cells = split_prose(above[i].text, find_separator(start.text));
    const bool is_set_apart =
        above[i].number + static_cast<int64_t>(above.size() - i) < start.number;
    const bool is_title = std::none_of(cells.begin(), cells.end(), is_number)
                              ? is_set_apart || cells.size() != width
                              : is_set_apart && cells.size() != width && !is_number(cells[0]);
    if (!is_title) return 0;
  }
  return start.number - 1;
}

}  // namespace

bool starts_a_comment(std::string_view text) {
  if (text.empty() || (text.front() != '#' && text.front() != '%')) return false;
  const std::string_view word = text.substr(0, text.find_first_of(" \t,;|"));
  const bool is_error_value =
      word.size() > 3 && (word.back() == '!' || word.back() == '?') &&
      word.find_first_of("abcdefghijklmnopqrstuvwxyz#", 1) == std::string_view::npos;
  return !is_error_value && !is_listed(word, "#N/A #NV");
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
  for (skip_padding(); !line.empty(); skip_padding()) {
    if (starts_a_comment(line) && (by_blanks || !are_names(cells))) {
      if (cells.empty() || !is_percent_sign(line, line.data()[-1])) break;
      if (by_blanks) {
        const char* const start = cells.back().data();
        cells.back() = std::string_view(start, line.data() + 1 - start);
        line.remove_prefix(1);
        continue;
      }
    }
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

Cells split_prose(std::string_view line, char separator) {
  const std::string nowhere;
  Cells cells;
  try {
    split_cells(line, separator, Place(nowhere, 0), cells);
  } catch (const ValueError&) {
    cells = {line};
  }
  return cells;
}

bool is_header(const Cells& cells) {
  return are_names(cells) ||
         (std::count_if(cells.begin(), cells.end(), is_number) < 2 && names_both_ends(cells));
}

std::string_view find_spaced_number(std::string_view line, const Cells& cells) {
  const bool has_tabs = trim(line).find('\t') != std::string_view::npos;
  for (size_t i = 1; i < cells.size(); ++i) {
    const std::string_view left = cells[i - 1];
    const std::string_view right = cells[i];
    if (left.data() + left.size() + 1 != right.data() || right.data()[-1] != ' ') continue;
    const size_t sign = left.substr(0, 1) == "-" ? 1 : 0;
    const std::string_view thousands = left.substr(sign);
    const std::string_view ones = right.substr(0, right.find('.'));
    if (thousands.empty() || thousands.size() > 3 || thousands[0] == '0' || ones.size() != 3 ||
        !std::all_of(thousands.begin(), thousands.end(), is_digit) ||
        !std::all_of(ones.begin(), ones.end(), is_digit)) {
      continue;
    }
    // Among spaces alone, "1 200" is an ordinary edge, and "100 002" one of padded ids.
    if (has_tabs || (ones[0] == '0' && thousands.size() < 3)) {
      return {left.data(), left.size() + 1 + right.size()};
    }
  }
  return {};
}

int64_t count_title_lines(std::string_view text) {
  constexpr size_t kMostTitles = 64;
  std::vector<Line> above;
  std::optional<Line> edge;
  for (int64_t number = 1; !edge && !text.empty() && above.size() <= kMostTitles; ++number) {
    const Line line{take_line(text), number};
    const Cells cells = cells_of(line);
    if (looks_like_an_edge(cells, find_separator(line.text))) {
      edge = line;
    } else if (!cells.empty()) {
      above.push_back(line);
    }
  }
  for (auto line = above.rbegin(); line != above.rend(); ++line) {
    const Cells names = cells_of(*line);
    // "Flights from Oslo to Rome" names both ends too.
    const bool fits = !edge || names.size() == cells_of(*edge).size() ||
                      (line->number + 1 == edge->number || find_separator(line->text) != kBlanks);
    if (fits && names_both_ends(names)) return line->number - 1;
  }
  return edge && !above.empty() ? count_plain_title_lines(above, *edge) : 0;
}

}  // namespace tulle::sparse

#include "sparse/column_names.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <utility>

#include "sparse/fields.h"

namespace tulle::sparse {
namespace {

/// Spellings of the first and the second end. An earlier pair wins, as in "row,source,target".
constexpr std::array<std::array<std::string_view, 2>, 8> kEnds = {{
    {"source src from origin orig sender origen quelle von 源 起点",
     "target tgt trg dst dest destination to receiver recipient destino ziel nach "
     "目标 终点"},
    {"row", "col column"},
    {"startnode startid", "endnode endid"},
    {"node1 id1 vertex1", "node2 id2 vertex2"},
    {"v1 n1", "v2 n2"},
    {"i", "j"},
    {"u", "v"},
    {"r", "c"},
}};
/// So many of them mean the same without their partner. "v" comes first in "v,w".
constexpr size_t kPlainEnds = 3;
constexpr std::string_view kAroundAnEnd =
    "s id ids nid node nodes nodeid vertex index indices idx ind";

constexpr std::string_view kWeights = "weight weights edgeweight w wt value values val data sign";
/// These are the weight only where no other column could be.
constexpr std::string_view kMeasures =
    "weight weights value rating score cost distance dist length capacity count frequency freq "
    "amount strength similarity probability prob gewicht wert poids valeur peso valor вес Вес 权重 "
    "權重 重み 가중치";
constexpr std::string_view kMoments =
    "timestamp timestamps stamp ts unixts unixtime unix epoch date datetime created zeitstempel "
    "datum fecha дата Дата 时间戳 日期";
constexpr std::string_view kTimes =
    "time times t year month week day hour when zeit jahr temps tiempo tempo время Время 时间 時間";
/// Row numbers, which pandas and R also write without a name, and Gephi's notes on an edge.
constexpr std::string_view kLabels = "unnamed0 index id edgeid label";
constexpr std::string_view kDirections = "directed undirected direction bidirectional symmetric";

std::string plain_name(std::string_view name) {
  const Words words = words_of(name);
  return std::accumulate(words.begin(), words.end(), std::string());
}

bool has_word(std::string_view name, std::string_view list) {
  const Words words = words_of(name);
  return std::any_of(words.begin(), words.end(),
                     [&](const std::string& word) { return is_listed(word, list); });
}

/// "src", "SrcNId" and "id_src" do, for the spelling "src".
bool spells_an_end(std::string_view name, std::string_view spellings) {
  const std::string plain = plain_name(name);
  for (size_t cut = 1; cut < plain.size(); ++cut) {
    const std::string front = plain.substr(0, cut);
    const std::string back = plain.substr(cut);
    if (cut > 1 && is_listed(front, spellings) && is_listed(back, kAroundAnEnd)) return true;
    if (cut > 1 && is_listed(front, kAroundAnEnd) && is_listed(back, spellings)) return true;
  }
  return is_listed(plain, spellings);
}

template <typename Test>
std::vector<int> columns_where(const Cells& names, const Test& test) {
  std::vector<int> columns;
  for (size_t column = 0; column < names.size(); ++column) {
    if (test(names[column])) columns.push_back(static_cast<int>(column));
  }
  return columns;
}

/// Both columns, or none. "from_station" counts only where no pair is named outright.
std::vector<int> named_ends(const Cells& names) {
  for (const auto matches : {spells_an_end, has_word}) {
    for (const auto& ends : kEnds) {
      const auto columns_of = [&](int end) {
        return columns_where(names, [&](auto name) { return matches(name, ends[end]); });
      };
      const std::vector<int> first = columns_of(0);
      const std::vector<int> second = columns_of(1);
      if (first.size() == 1 && second.size() == 1 && first != second) return {first[0], second[0]};
    }
  }
  return {};
}

bool names_a_label(std::string_view name) { return is_listed(plain_name(name), kLabels); }

/// The first two that are nothing else, with a lone "target" or "source" put in its place.
std::vector<int> unnamed_ends(const Cells& names, const Place& place) {
  const bool are_all = names.size() == 2 && !names[0].empty();
  std::vector<int> ends = columns_where(names, [&](std::string_view name) {
    if (are_all) return name.size() == 1 || !(names_a_weight(name) || has_word(name, kMoments));
    return !name.empty() && !names_a_label(name) && !names_a_weight(name) &&
           !has_word(name, kMeasures) && (name.size() == 1 || !names_a_time(name));
  });
  if (ends.size() < 2) place.fail("the header names no two columns of ids. ", kPassColumns);
  ends.resize(2);
  const auto is_end = [&](int column, int end) {
    return std::any_of(kEnds.begin(), kEnds.begin() + kPlainEnds,
                       [&](const auto& pair) { return spells_an_end(names[column], pair[end]); });
  };
  if ((is_end(ends[0], 1) && !is_end(ends[1], 1)) || (is_end(ends[1], 0) && !is_end(ends[0], 0))) {
    std::swap(ends[0], ends[1]);
  }
  return ends;
}

}  // namespace

Words words_of(std::string_view text) {
  const auto is_lower = [](char c) { return c >= 'a' && c <= 'z'; };
  const auto is_upper = [](char c) { return c >= 'A' && c <= 'Z'; };
  const auto is_in_word = [&](char c) {
    return is_lower(c) || is_upper(c) || is_digit(c) || static_cast<unsigned char>(c) > 0x7f;
  };
  Words words;
  for (size_t start = 0, end = 1; start < text.size(); start = end++) {
    if (!is_in_word(text[start])) continue;
    while (end < text.size() && is_in_word(text[end]) &&
           !(is_lower(text[end - 1]) && is_upper(text[end]))) {
      ++end;
    }
    words.push_back(lowercase(text.substr(start, end - start)));
  }
  return words;
}

bool names_both_ends(const Cells& names) { return !named_ends(names).empty(); }

bool names_a_weight(std::string_view name) { return is_listed(plain_name(name), kWeights); }

bool names_a_time(std::string_view name) {
  return has_word(name, kMoments) || has_word(name, kTimes);
}

ColumnRoles choose_columns(const Cells& names, const Cells& first_row, const Place& place) {
  const auto refuse = [&](int column) {
    place.fail("it is not clear whether column ", column, ", ", quote(names[column]),
               ", holds weights. ", kPassColumns);
  };
  ColumnRoles roles{named_ends(names)};
  const bool ends_are_named = !roles.used.empty();
  if (!ends_are_named) roles.used = unnamed_ends(names, place);

  std::vector<int> weights;
  std::vector<int> unknown;
  for (int column = 0; column < static_cast<int>(names.size()); ++column) {
    const std::string_view name = names[column];
    if (column == roles.used[0] || column == roles.used[1]) continue;
    if (names_a_label(name) || (name.empty() && column < roles.used[0])) continue;
    const std::string_view cell = cell_at(first_row, column);
    if (has_word(name, kDirections) && !is_listed(lowercase(cell), "directed undirected")) {
      place.fail("column ", column, ", ", quote(name), ", seems to say which way each edge goes, ",
                 "which is not supported. ", kPassColumns, ", to read the edges as listed");
    }
    if (names_a_weight(name)) {
      weights.push_back(column);
    } else if (std::any_of(cell.begin(), cell.end(), is_digit) || has_word(name, kMeasures)) {
      if (!has_word(name, kMoments)) unknown.push_back(column);
    } else if (!has_word(name, kMoments)) {
      roles.textual.push_back(column);
    }
  }

  if (weights.size() > 1) refuse(weights[1]);
  if (weights.size() == 1) {
    // Without named ends, any column of numbers could be one of them.
    if (!ends_are_named && !unknown.empty()) refuse(unknown[0]);
    roles.used.push_back(weights[0]);
    roles.textual.clear();
  } else if (!unknown.empty()) {
    const std::string_view name = names[unknown.back()];
    if (unknown.size() > 1 || names_a_time(name)) refuse(unknown.back());
    roles.used.push_back(unknown[0]);
    if (!has_word(name, kMeasures)) roles.weights = ColumnRoles::Weights::kUnknownName;
  }
  return roles;
}

}  // namespace tulle::sparse

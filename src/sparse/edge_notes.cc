#include "sparse/edge_notes.h"

#include <algorithm>

#include "sparse/column_names.h"
#include "sparse/fields.h"

namespace tulle::sparse {
namespace {

constexpr size_t kKeptNotes = 64;

/// As in "not directed", "non-symmetric", "not an undirected graph" and "directed: false".
bool is_denied(const Words& words, size_t at) {
  const size_t before = at > 1 && is_listed(words[at - 1], "a an") ? at - 1 : at;
  if (before > 0 && is_listed(words[before - 1], "not non un skew anti")) return true;
  return at + 1 < words.size() &&
         (words[at + 1] == "false" || (at + 2 == words.size() && is_listed(words.back(), "no 0")));
}

/// As in "sampled from an undirected graph", which says nothing certain of this one.
bool is_of_the_origin(const Words& words, size_t at) {
  return (at > 0 && is_listed(words[at - 1], "from original originally")) ||
         (at > 1 && words[at - 2] == "from" && is_listed(words[at - 1], "a an the"));
}

/// As in "Timestamp: 2024-05-01", which dates the file and describes no column.
bool has_a_date(std::string_view text) {
  constexpr int kLeastDigits = 4;
  return std::count_if(text.begin(), text.end(), is_digit) >= kLeastDigits;
}

bool is_konect_line(const Words& words) {
  return words.size() == 2 && is_listed(words[0], "sym asym bip") &&
         is_listed(words[1],
                   "unweighted positive posweighted signed multisigned weighted multiweighted "
                   "dynamic multiposweighted");
}

}  // namespace

void EdgeNotes::add(std::string_view text, const Place& place) {
  notes_.push_front({std::string(text), place.line_number()});
  if (notes_.size() > kKeptNotes) notes_.pop_back();
  read_count(text, place);

  const Words words = words_of(text);
  if (is_konect_line(words)) {
    is_konect_ = true;
    has_parallel_edges_ = words[1] == "positive" || words[1].rfind("multi", 0) == 0;
  }
  for (size_t at = 0; at < words.size(); ++at) {
    const std::string& word = words[at];
    const bool one_way = is_listed(word, "directed asymmetric") || (at == 0 && word == "asym");
    const bool both_ways = is_listed(word, "undirected symmetric") || (at == 0 && word == "sym");
    if (!one_way && !both_ways) continue;
    const bool is_off =
        is_denied(words, at) || lowercase(text).find(word + "=0") != std::string::npos;
    const int strength = at == 0 ? 2 : 1;
    const auto raise = [&](Claim& claim) {
      if (strength > claim.strength) claim = {strength, place.line_number()};
    };
    raise(both_ways != is_off ? undirected_ : directed_);
    if (is_of_the_origin(words, at)) raise(directed_);
  }
}

void EdgeNotes::read_count(std::string_view text, const Place& place) {
  Fields words(text, place);
  if (words.word() != "Nodes:" || words.word().empty() || words.word() != "Edges:") return;
  int64_t edges = 0;
  if (parse_whole(words.word(), edges) == std::errc()) count_ = {edges, place.line_number()};
}

EdgeNotes::Direction EdgeNotes::direction() const {
  if (undirected_.strength > directed_.strength) return Direction::kUndirected;
  const bool is_tie = undirected_.strength > 0 && undirected_.strength == directed_.strength;
  return is_tie ? Direction::kContradictory : Direction::kDirected;
}

std::optional<EdgeNotes::Names> EdgeNotes::header(char separator, size_t width) const {
  for (const Note& note : notes_) {
    const std::string_view whole = note.text;
    // As in "columns: source, target" and "source target weight (in kg)".
    const std::string_view listed = whole.substr(whole.find(':') + 1);
    for (const std::string_view text : {listed, whole, listed.substr(0, listed.rfind('('))}) {
      for (const char cut : {separator, find_separator(text)}) {
        const Cells names = split_prose(text, cut);
        if (names.size() != width || !is_header(names)) continue;
        // Three words may be a sentence, unless more than spaces sets them apart.
        const bool is_tabular = cut == '\t' || (cut == separator && cut != kBlanks);
        if (names_both_ends(names) ||
            (is_tabular && width > 2 && std::any_of(names.begin(), names.end(), names_a_weight))) {
          return Names{names, note.line};
        }
      }
    }
  }
  return std::nullopt;
}

const EdgeNotes::Note* EdgeNotes::mention_of_times(size_t width) const {
  for (const Note& note : notes_) {
    const Words words = words_of(note.text);
    const auto has = [&](std::string_view list) {
      return std::any_of(words.begin(), words.end(),
                         [&](const std::string& word) { return is_listed(word, list); });
    };
    if (std::none_of(words.begin(), words.end(), names_a_time)) continue;
    if (has_a_date(note.text) && !has("since")) continue;
    const bool lists_columns = has("column columns col field fields format") ||
                               split_prose(note.text, find_separator(note.text)).size() == width;
    if (has("timestamp timestamps stamp unixts") ||
        (lists_columns && !has("weight weights by with"))) {
      return &note;
    }
  }
  return nullptr;
}

}  // namespace tulle::sparse

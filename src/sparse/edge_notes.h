// What the comments and titles above an edge list say about it.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>

#include "sparse/table.h"

namespace tulle::sparse {

class EdgeNotes {
 public:
  enum class Direction : uint8_t { kDirected, kUndirected, kContradictory };

  struct Note {
    std::string text;
    int64_t line = 0;
  };
  struct Count {
    int64_t edges;
    int64_t line;
  };
  struct Names {
    Cells cells;
    int64_t line;
  };

  /// `text` comes without the signs that make it a comment.
  void add(std::string_view text, const Place& place);

  /// A note that starts with the word, as SNAP's and KONECT's do, overrules mentions in passing.
  Direction direction() const;
  /// Of the note that calls the graph undirected.
  int64_t undirected_line() const { return undirected_.line; }

  /// From SNAP's "Nodes: 4 Edges: 5".
  const std::optional<Count>& count() const { return count_; }

  /// KONECT's first line, such as "sym unweighted", fixes the columns: ids, weight and time.
  bool is_konect() const { return is_konect_; }
  /// Whether that line says that two nodes may be joined many times.
  bool has_parallel_edges() const { return has_parallel_edges_; }

  /// The last note that is a header for `width` columns. Its cells are valid until `add`.
  std::optional<Names> header(char separator, size_t width) const;

  /// A note that speaks of a column of times, or null.
  const Note* mention_of_times(size_t width) const;

 private:
  struct Claim {
    /// 0 if no note makes it, 1 for a mention, and 2 for the start of a note.
    int strength = 0;
    int64_t line = 0;
  };

  void read_count(std::string_view text, const Place& place);

  /// The last few, the latest first.
  std::deque<Note> notes_;
  Claim directed_;
  Claim undirected_;
  std::optional<Count> count_;
  bool is_konect_ = false;
  bool has_parallel_edges_ = false;
};

}  // namespace tulle::sparse

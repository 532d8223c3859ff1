// What the names of an edge list's columns say.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "sparse/table.h"

namespace tulle::sparse {

/// Ends each message about a column that is not understood.
constexpr std::string_view kPassColumns =
    "Pass columns=(first, second) or (first, second, weight), counting from 0";

using Words = std::vector<std::string>;

/// In lower case. "FromNodeId" and "from_node id" both give from, node and id.
Words words_of(std::string_view text);

/// Whether two of the names stand for the ends of an edge, as "source" and "ToNodeId" do.
bool names_both_ends(const Cells& names);

bool names_a_weight(std::string_view name);

/// A moment or a duration.
bool names_a_time(std::string_view name);

struct ColumnRoles {
  enum class Weights : uint8_t {
    kCertain,
    /// A third column without a name, where some files keep times.
    kUnnamed,
    /// Whole numbers under such a name could be codes of any kind.
    kUnknownName,
  };

  /// The first id, the second id, and the weight, if there is one.
  std::vector<int> used;
  Weights weights = Weights::kCertain;
  /// Passed over because they start with text. A number further down would make them doubtful.
  std::vector<int> textual;
};

/// Fails where the names and the first row of data leave doubt.
ColumnRoles choose_columns(const Cells& names, const Cells& first_row, const Place& place);

}  // namespace tulle::sparse

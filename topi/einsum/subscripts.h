// Reads NumPy's subscripts.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tulle/runtime/ndarray.h"

namespace tulle::topi::notation {

/// Indices are numbers. Those of the result come first, in its order.
using Indices = std::vector<int>;
/// A bit for each index.
using IndexSet = uint64_t;

/// The numbers from here on stand for the entries of tensors, within a stage.
constexpr int kMostIndices = 62;

inline IndexSet only(int index) { return IndexSet{1} << index; }
inline bool has(IndexSet set, int index) { return (set & only(index)) != 0; }
inline size_t size_of(IndexSet set) { return __builtin_popcountll(set); }
IndexSet set_of(const Indices& indices);
Indices listed(IndexSet set);
/// Those among `set`, in their order.
Indices among(const Indices& indices, IndexSet set);
Indices joined(Indices first, const Indices& second);
/// Where each of `wanted` is in `indices`.
std::vector<int> positions_in(const Indices& indices, const Indices& wanted);

struct Subscripts {
  /// For each index.
  std::vector<std::string> names;
  runtime::Shape lengths;
  /// For each operand, the index of each axis. It may have one twice.
  std::vector<Indices> operands;
  Indices result;

  /// Throws ValueError if there are too many.
  int add_index(std::string name, int64_t length);
  runtime::Shape lengths_of(const Indices& indices) const;
  std::string text(const Indices& indices) const;
};

/// Throws ValueError, and names the index or the operand, unless the text fits these shapes. An
/// axis that broadcasts within an ellipsis gets an index of its own.
Subscripts read_subscripts(const std::string& text, const std::vector<runtime::Shape>& shapes);

}  // namespace tulle::topi::notation

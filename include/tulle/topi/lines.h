// The rows or the columns of a sparse pattern, for operators on a value for each entry.
#pragma once

#include <optional>

#include "tulle/te/tensor.h"

namespace tulle::topi {

/// Line i has the positions from offsets[i] to offsets[i + 1].
struct Lines {
  Tensor offsets;
  /// How many there are in all.
  Expr entries;
  /// The entry at each position, counted from 1. Without it, entries are in the order of the lines.
  std::optional<Tensor> numbers;

  Expr count() const { return offsets.shape()[0] - 1; }
  /// A new axis to reduce over.
  Axis positions(const Expr& line) const {
    return reduce_axis(offsets(line), offsets(line + 1), "p");
  }
  Expr entry(const Expr& position) const {
    return numbers ? to_index((*numbers)(position)) - 1 : position;
  }
};

struct EntriesOfLines {
  Lines lines;
  /// The line of each entry.
  Tensor owners;
};

}  // namespace tulle::topi

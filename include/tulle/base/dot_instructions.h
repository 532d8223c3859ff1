// Which sums of products of narrow integers a processor computes at once.
#pragma once

namespace tulle {

/// docs/schedules.md shows how a definition writes such sums. They are exact on every processor.
struct DotInstructions {
  /// Two products of int16, as on every x86.
  bool pairs = false;
  /// Two of a uint8 and an int8, clamped to the range of int16.
  bool saturated_pairs = false;
  /// Four of a uint8 and an int8.
  bool mixed_bytes = false;
  /// Four of bytes of one type.
  bool like_bytes = false;
  /// The size of the widest vector that they take.
  int vector_bytes = 16;
};

}  // namespace tulle

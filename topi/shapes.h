// What the dense operators share: axes, lengths and types.
#pragma once

#include <string>
#include <vector>

#include "tulle/te/tensor.h"

namespace tulle::topi {

/// The note on a transposition, through which a product reads.
struct Transposition {
  Tensor source;
  /// Axis d of the result is `axes[d]` of the source.
  std::vector<int> axes;

  std::vector<Expr> subscripts(const std::vector<Expr>& at) const;
};

/// Such as "[3, n]".
std::string shape_text(const Shape& shape);

inline bool is_one(const Expr& length) { return constant_value(length) == 1; }

Expr element_count(const Shape& shape);

/// Whether the two are certain to be equal.
bool same_shape(const Shape& a, const Shape& b);

/// The length that makes `known` hold as many elements as `shape`, if any does.
Expr missing_length(const Shape& shape, const Shape& known);
/// Whether the counts are equal for all values of their variables, whatever the order of factors.
bool same_count(const Shape& a, const Shape& b);

/// The lengths, or the subscripts, of one and then the other.
Shape joined(Shape first, const Shape& second);
/// The row-major position of the element `at`, and back.
Expr flat_position(const Shape& shape, const std::vector<Expr>& at);
std::vector<Expr> subscripts_of(const Shape& shape, const Expr& position);

/// `axis` counted from the start. Throws unless it is one of `rank` axes.
int checked_axis(const std::string& user, int axis, int rank);
/// For each of `rank` axes, whether it is listed. Throws if one is listed twice.
std::vector<bool> axis_flags(const std::string& user, const std::vector<int>& axes, int rank);

/// The type that the values promote to. Unlike in their sum, bool stays bool.
DataType common_type(const std::vector<Expr>& values);
DataType common_type(DataType a, DataType b);
/// The type in which to work on `type`: float32 for the short floating types.
inline DataType working_type(DataType type) {
  return type.is_float() && type.bits < 32 ? DataType::floating(32) : type;
}
/// The type in which a long sum of `type` stays accurate.
inline DataType total_type(DataType type) {
  return type.is_inexact() ? type.with_precision(64) : type;
}

}  // namespace tulle::topi

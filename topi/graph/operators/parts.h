// What the rows of several files share.
#pragma once

#include "graph/table.h"

namespace tulle::topi::graph {

/// Whether the number is within the range of `dtype`.
bool holds(DataType dtype, const Literal& literal);
std::string shown(const Literal& literal);

/// Counted from the start, in order. Throws ValueError if one is not there, or is listed twice.
std::vector<int> sorted_axes(const std::string& user, const Axes& axes, int rank);

/// Throws MemoryError unless an operator may make a dense array of this shape by itself, of
/// operands that hold `stored` values.
void check_dense_size(const std::string& user, const runtime::Shape& shape, double stored);
/// `x` if it is dense, and else its elements, after that check.
Value densified(const Value& x, const std::string& user);
/// An element of `x`, which broadcasts to the shape of `matrix`, for each entry; or one for all.
Value at_entries(const Value& matrix, const Value& x);
/// The same as a vector in any case.
Value at_each_entry(const Value& matrix, const Value& x);

/// The rule for sizes of "column_totals".
void relate_totals(Sizing& node);

/// Of a "sparse_matmul".
Side side_of(const Attributes& attributes);
ProductOptions options_of(const Attributes& attributes);
DataType sparse_product_type(const Value& matrix, const Value& dense);

/// Whether an item of an attribute is a formula of lengths, and no plain number.
inline bool is_formula(const Attribute& item) {
  return std::holds_alternative<Attribute::List>(item.contents());
}

/// Python's `x[start:stop:step]` along one axis.
Value sliced(const Value& x, int axis, std::optional<int64_t> start, std::optional<int64_t> stop,
             int64_t step = 1);
inline Value flipped(const Value& x, int axis) { return sliced(x, axis, {}, {}, -1); }
Value padded(const Value& x, int axis, int64_t before, int64_t after, int fill = 0);
/// `x` moved one place along an axis, with `first` in front.
inline Value delayed(const Value& x, int axis, int first) {
  return sliced(padded(x, axis, 1, 0, first), axis, {}, -1);
}
Value swapped(const Value& x, int first, int second);

/// `x` with the shape of `model`.
Value reshaped_like(const Value& x, const Value& model);
/// `x` with each run of axes as one. A run ends before each of `ends`, and may be empty.
Value with_merged_axes(const Value& x, const std::vector<int>& ends);

/// float32 for a short floating type, which cannot hold a count.
inline Value widened(const Value& x) {
  return x.dtype().bits == 16 ? astype(x, promoted(x.dtype(), DataType::floating(32))) : x;
}

}  // namespace tulle::topi::graph

#include "shapes.h"

#include <algorithm>

#include "tulle/base/error.h"
#include "tulle/te/reads.h"

namespace tulle::topi {

std::vector<Expr> Transposition::subscripts(const std::vector<Expr>& at) const {
  std::vector<Expr> result(at.size());
  for (size_t d = 0; d < at.size(); ++d) result[axes[d]] = at[d];
  return result;
}

std::string shape_text(const Shape& shape) {
  std::string text;
  for (const Expr& length : shape) text += concat(text.empty() ? "" : ", ", length);
  return "[" + text + "]";
}

Expr element_count(const Shape& shape) {
  Expr count = 1;
  for (const Expr& length : shape) count = count * length;
  return count;
}

bool same_shape(const Shape& a, const Shape& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), provably_equal);
}

Expr missing_length(const Shape& shape, const Shape& known) {
  Shape whole = factors_of(element_count(shape));
  Expr divisor = 1;
  for (const Expr& length : factors_of(element_count(known))) {
    const auto same = std::find_if(whole.begin(), whole.end(), [&](const Expr& other) {
      return provably_equal(length, other);
    });
    if (same != whole.end()) {
      whole.erase(same);
    } else {
      divisor = divisor * length;
    }
  }
  return element_count(whole) / divisor;
}

bool same_count(const Shape& a, const Shape& b) {
  return provably_equal(element_count(a), element_count(b)) ||
         (is_one(missing_length(a, b)) && is_one(missing_length(b, a)));
}

Shape joined(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Expr flat_position(const Shape& shape, const std::vector<Expr>& at) {
  Expr position = at.empty() ? 0 : at[0];
  for (size_t d = 1; d < shape.size(); ++d) position = position * shape[d] + at[d];
  return position;
}

std::vector<Expr> subscripts_of(const Shape& shape, const Expr& position) {
  std::vector<Expr> at(shape.size());
  Expr rest = position;
  for (size_t d = shape.size(); d-- > 0;) {
    at[d] = d == 0 ? rest : rest % shape[d];
    if (d > 0) rest = rest / shape[d];
  }
  return at;
}

int checked_axis(const std::string& user, int axis, int rank) {
  if (axis < -rank || axis >= rank)
    throw ValueError(user, ": axis ", axis, " is out of range for rank ", rank);
  return axis < 0 ? axis + rank : axis;
}

std::vector<bool> axis_flags(const std::string& user, const std::vector<int>& axes, int rank) {
  std::vector<bool> flags(rank);
  for (const int axis : axes) {
    const int d = checked_axis(user, axis, rank);
    if (flags[d]) throw ValueError(user, ": axis ", d, " is listed twice");
    flags[d] = true;
  }
  return flags;
}

DataType common_type(const std::vector<Expr>& values) {
  Expr all = values[0];
  for (const Expr& value : values) all = select(var("either", DataType::boolean()), all, value);
  return all.type();
}

DataType common_type(DataType a, DataType b) {
  return common_type({constant(a, 0), constant(b, 0)});
}

}  // namespace tulle::topi

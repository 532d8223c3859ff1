// What the formats for 8-bit integers share.
#include "formats/bytes/bytes.h"

#include "tulle/base/error.h"
#include "tulle/driver/processor.h"

namespace tulle::topi::formats::byte_formats {

Operand::Operand(const Folding& folding, int64_t terms)
    : row_sums_(folding.matrix.structure.back()), type_(folding.dense.dtype()) {
  const std::string& format = folding.matrix.layout.format;
  const DataType values = folding.matrix.values.dtype();
  if (!folding.is_product())
    throw ValueError(folding.name, ": the format ", format, " serves only plain products; use csr");
  if (!is_byte(values) || !is_byte(type_)) {
    throw TypeError(folding.name, ": the format ", format, " multiplies int8 and uint8, but got ",
                    values, " and ", type_, "; use panels");
  }
  const DotInstructions available = dot_instructions(folding.target);
  if (terms == 2) {
    type_ = DataType::signed_int(16);
  } else if (folding.parameter("fitted") == 1 && available.pairs) {
    type_ = values.is_signed() ? DataType::unsigned_int(8) : DataType::signed_int(8);
  } else if (folding.parameter("fitted") == 1 && !(available.mixed_bytes && available.like_bytes)) {
    type_ = values;
  }
  is_moved_ = terms != 2 && type_ != folding.dense.dtype();
}

Expr Operand::converted(const Expr& element) const {
  const Expr same_bits = cast(type_, element);
  return is_moved_ ? same_bits ^ constant(type_, type_.is_signed() ? -128 : 128) : same_bits;
}

Expr Operand::corrected(const Expr& sum, const Expr& row) const {
  return is_moved_ ? sum + row_sums_(row) * (type_.is_signed() ? 128 : -128) : sum;
}

Expr dot_product(int terms, const std::function<Expr(int)>& value,
                 const std::function<Expr(int)>& factor, Proof proven) {
  const auto term = [&](int i) { return cast(kSum, value(i)) * cast(kSum, factor(i)); };
  const auto pair = [&](int first) {
    const Expr both = term(first) + term(first + 1);
    const Expr clamped = max(min(both, INT16_MAX), INT16_MIN);
    return proven == kNothing ? both
           : proven == kPairs ? clamped
                              : cast(DataType::signed_int(16), clamped);
  };
  return terms == 2 ? pair(0) : pair(0) + pair(2);
}

}  // namespace tulle::topi::formats::byte_formats

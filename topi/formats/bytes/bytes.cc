// What the formats for 8-bit integers share.
#include "formats/bytes/bytes.h"

#include "tulle/base/error.h"
#include "tulle/driver/processor.h"

namespace tulle::topi::formats::byte_formats {

Operand::Operand(const Folding& folding, int64_t terms)
    : folding_(folding), type_(folding.dense.dtype()) {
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
}

Expr Operand::element(At batch, const Expr& k, const Expr& j) const {
  const Expr same_bits = cast(type_, folding_.factor(batch, k, j));
  if (type_.bits == 16 || type_ == folding_.dense.dtype()) return same_bits;
  return same_bits ^ constant(type_, type_.is_signed() ? -128 : 128);
}

Expr Operand::corrected(const Expr& sum, const Expr& row) const {
  if (type_.bits == 16 || type_ == folding_.dense.dtype()) return sum;
  return sum + folding_.matrix.structure[kRowSums](row) * (type_.is_signed() ? 128 : -128);
}

Expr dot_product(int terms, const std::function<Expr(int)>& value,
                 const std::function<Expr(int)>& factor, Pairs pairs) {
  const auto term = [&](int i) { return cast(kSum, value(i)) * cast(kSum, factor(i)); };
  const auto pair = [&](int first) {
    const Expr both = term(first) + term(first + 1);
    return pairs == Pairs::kProvenSmall ? max(min(both, INT16_MAX), INT16_MIN) : both;
  };
  return terms == 2 ? pair(0) : pair(0) + pair(2);
}

}  // namespace tulle::topi::formats::byte_formats

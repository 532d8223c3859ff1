#include "tulle/topi/promotion.h"

#include <algorithm>

namespace tulle::topi {
namespace {

int rank_of_kind(DataType type) {
  return type.is_complex() ? 3 : type.is_float() ? 2 : type.is_bool() ? 0 : 1;
}

DataType folded(DataType first, const std::vector<DataType>& types) {
  for (const DataType type : types) first = promoted(first, type);
  return first;
}

}  // namespace

DataType promoted(DataType a, DataType b) {
  if (a == b || b.is_bool()) return a;
  if (a.is_bool()) return b;
  if (a.code == b.code) return a.bits > b.bits ? a : b;
  if (a.is_complex() || b.is_complex())
    return DataType::complex(2 * promoted(a.part(), b.part()).bits);
  if (a.is_float() && b.is_float())
    return DataType::floating(std::max({a.bits, b.bits, uint8_t{32}}));
  // `a` becomes the one of the wider kind, which needs twice the bits of `b` to hold it.
  if (b.is_float() || (!a.is_float() && b.is_signed())) std::swap(a, b);
  const int bits = 2 * b.bits;
  if (a.bits >= bits) return a;
  if (a.is_float() || bits > 64)
    return DataType::floating(static_cast<uint8_t>(std::min(bits, 64)));
  return DataType::signed_int(static_cast<uint8_t>(bits));
}

DataType promoted(const std::vector<DataType>& types) { return folded(DataType::boolean(), types); }

DataType beside_number(DataType type, DataType number) {
  if (number.is_complex() && type.is_float()) return promoted(type, DataType::complex(64));
  return rank_of_kind(number) > rank_of_kind(type) ? number : type;
}

DataType floating_type(const std::vector<DataType>& types) {
  const DataType type = promoted(types);
  return type.is_inexact() ? type : folded(DataType::floating(16), types);
}

DataType widened_product_type(DataType own, DataType a, DataType b) {
  return own.is_inexact() && a.is_inexact() != b.is_inexact() ? promoted(a, b) : own;
}

DataType accumulated_type(DataType type) {
  if (type.is_inexact()) return type;
  return type.code == DataType::Code::kUInt ? DataType::unsigned_int(64) : DataType::signed_int(64);
}

}  // namespace tulle::topi

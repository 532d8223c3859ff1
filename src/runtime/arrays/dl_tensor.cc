#include "tulle/runtime/dl_tensor.h"

#include "tulle/base/error.h"

namespace tulle::runtime {

std::optional<DataType> from_dl_type(DLDataType type) {
  const uint8_t bits = type.bits;
  if (type.lanes == 1 && type.code == kDLComplex && (bits == 64 || bits == 128))
    return DataType::complex(bits);
  if (type.lanes != 1 || (bits != 8 && bits != 16 && bits != 32 && bits != 64)) return {};
  if (type.code == kDLInt) return DataType::signed_int(bits);
  if (type.code == kDLUInt) return DataType::unsigned_int(bits);
  if (type.code == kDLFloat && bits >= 16) return DataType::floating(bits);
  if (type.code == kDLBfloat && bits == 16) return DataType::bfloat16();
  if (type.code == to_dl_type(DataType::boolean()).code && bits == 8) return DataType::boolean();
  return {};
}

std::string dl_type_name(DLDataType type) {
  if (const auto known = from_dl_type({type.code, type.bits, 1}); known && type.lanes > 0) {
    return known->with_lanes(type.lanes).name();
  }
  if (type.code == kDLComplex) return concat("complex", int{type.bits});
  return concat("dlpack(code=", int{type.code}, ", bits=", int{type.bits}, ", lanes=", type.lanes,
                ")");
}

}  // namespace tulle::runtime

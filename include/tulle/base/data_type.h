// Element types, shared by the compiler and the runtime.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>

namespace tulle {

/// A scalar type, or a vector of `lanes` such scalars.
struct DataType {
  enum class Code : uint8_t {
    kBool,  ///< One byte in memory; any nonzero byte is true.
    kInt,   ///< Arithmetic wraps around.
    kUInt,
    kFloat,
    kBFloat,
    kIndex,    ///< Sizes, axes and addresses: 64 bits, never overflows, int64 in memory.
    kComplex,  ///< A real and an imaginary part, side by side in memory. `bits` counts both.
  };

  static constexpr int kCodes = 7;
  static constexpr int kMostBytes = 16;

  Code code = Code::kFloat;
  uint8_t bits = 32;
  uint16_t lanes = 1;

  static constexpr DataType boolean() { return {Code::kBool, 8}; }
  static constexpr DataType index() { return {Code::kIndex, 64}; }
  static constexpr DataType signed_int(uint8_t bits) { return {Code::kInt, bits}; }
  static constexpr DataType unsigned_int(uint8_t bits) { return {Code::kUInt, bits}; }
  static constexpr DataType floating(uint8_t bits) { return {Code::kFloat, bits}; }
  static constexpr DataType bfloat16() { return {Code::kBFloat, 16}; }
  static constexpr DataType complex(uint8_t bits) { return {Code::kComplex, bits}; }

  /// Reads a name such as "float32", "uint8" or "bool". Throws TypeError for any other.
  static DataType parse(const std::string& name);

  constexpr bool is_bool() const { return code == Code::kBool; }
  constexpr bool is_index() const { return code == Code::kIndex; }
  constexpr bool is_signed() const { return code == Code::kInt || is_index(); }
  constexpr bool is_integer() const { return is_signed() || code == Code::kUInt; }
  constexpr bool is_float() const { return code == Code::kFloat || code == Code::kBFloat; }
  constexpr bool is_complex() const { return code == Code::kComplex; }
  /// Whether its arithmetic rounds.
  constexpr bool is_inexact() const { return is_float() || is_complex(); }
  constexpr bool is_vector() const { return lanes > 1; }

  /// Bytes of one lane.
  constexpr int bytes() const { return bits / 8; }
  constexpr DataType element() const { return {code, bits}; }
  constexpr DataType with_lanes(int count) const {
    return {code, bits, static_cast<uint16_t>(count)};
  }
  /// The type of a complex value's real part. Any other type is its own.
  constexpr DataType part() const {
    return is_complex() ? DataType{Code::kFloat, static_cast<uint8_t>(bits / 2), lanes} : *this;
  }
  /// The floating type of so many bits, or for a complex type that with two such parts.
  constexpr DataType with_precision(uint8_t part_bits) const {
    return is_complex() ? complex(2 * part_bits) : floating(part_bits);
  }
  /// What the address of an element is a multiple of.
  constexpr int alignment() const { return part().bytes(); }
  /// The type that holds such values in an array.
  constexpr DataType stored() const { return is_index() ? DataType{Code::kInt, 64, lanes} : *this; }

  std::string name() const;

  friend constexpr bool operator==(DataType a, DataType b) {
    return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
  }
  friend constexpr bool operator!=(DataType a, DataType b) { return !(a == b); }
};

std::ostream& operator<<(std::ostream& out, DataType type);

}  // namespace tulle

// A writer and a reader of little-endian fields. They have one interface, so that a format is
// spelled once for both.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>

#include "tulle/base/error.h"

namespace tulle::runtime {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "fields are copied as they are in memory");

constexpr uint64_t round_up(uint64_t size, uint64_t unit) {
  return (size + unit - 1) / unit * unit;
}

class ByteWriter {
 public:
  static constexpr bool kReads = false;
  template <typename T>
  using Field = const T&;

  explicit ByteWriter(std::string& bytes) : bytes_(bytes) {}

  static void require(bool condition, const char* what) {
    if (!condition) throw ValueError("the module cannot be stored: it has ", what);
  }

  template <typename Number>
  void number(const Number& value) {
    static_assert(std::is_integral_v<Number> || std::is_enum_v<Number>);
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
  }

  void span(std::string_view bytes, uint64_t alignment = 1) {
    number(uint64_t{bytes.size()});
    bytes_.resize(round_up(bytes_.size(), alignment));
    bytes_.append(bytes);
  }

  void text(const std::string& value) { span(value); }

 private:
  std::string& bytes_;
};

/// Throws ValueError rather than read past the end.
class ByteReader {
 public:
  static constexpr bool kReads = true;
  template <typename T>
  using Field = T&;

  explicit ByteReader(std::string_view bytes) : bytes_(bytes) {}

  static void require(bool condition, const char* what) {
    if (!condition) throw ValueError("the module is damaged: its description has ", what);
  }

  template <typename Number>
  void number(Number& value) {
    static_assert(!std::is_same_v<Number, bool>, "not every byte is a bool");
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
  }

  std::string_view span(uint64_t alignment = 1) {
    uint64_t size = 0;
    number(size);
    take(round_up(position_, alignment) - position_);
    return take(size);
  }

  void text(std::string& value) { value = span(); }

  bool at_end() const { return position_ == bytes_.size(); }

 private:
  std::string_view take(uint64_t size) {
    require(size <= bytes_.size() - position_, "a field that runs past its end");
    position_ += size;
    return bytes_.substr(position_ - size, size);
  }

  std::string_view bytes_;
  uint64_t position_ = 0;
};

}  // namespace tulle::runtime

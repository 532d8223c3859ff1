// Builds and keeps every kernel that topi runs by itself.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include "tulle/driver/build.h"

namespace tulle::topi {

/// The target of this name, without index checks. It lives as long as the process.
const Target& unchecked_target(const std::string& text);
/// The same with the checks that its name leaves on.
const Target& named_target(const std::string& text);

/// A function's definition, to be built with the default schedule.
struct Kernel {
  std::string name;
  std::vector<Tensor> outputs;
  std::vector<Argument> arguments;
  /// Arguments that Tulle has made itself, whose subscripts need no checks.
  std::vector<Tensor> vouched = {};

  Schedule schedule(const Target& target) const;
  LoweredFunction lower(const Target& target) const;
};

/// Spells values as bytes, which differ wherever the values do. A struct takes part through a
/// function `fields` beside it, which unpacks it into a tuple, so that a new field is an error.
class KernelKey {
 public:
  template <typename... Values>
  explicit KernelKey(const Values&... values) {
    (add(values), ...);
  }

  const std::string& bytes() const { return bytes_; }

 private:
  void add_number(int64_t number) {
    bytes_.append(reinterpret_cast<const char*>(&number), sizeof number);
  }
  void add_code(intptr_t address);

  template <typename Value>
  void add(const Value& value) {
    if constexpr (std::is_integral_v<Value> || std::is_enum_v<Value>) {
      add_number(static_cast<int64_t>(value));
    } else if constexpr (std::is_function_v<std::remove_pointer_t<Value>>) {
      add_code(reinterpret_cast<intptr_t>(value));
    } else {
      add(fields(value));
    }
  }

  void add(DataType type) { add(std::tuple(type.code, type.bits, type.lanes)); }

  void add(const std::string& text) {
    add(text.size());
    bytes_ += text;
  }

  template <typename Value>
  void add(const std::optional<Value>& value) {
    add(value.has_value());
    if (value) add(*value);
  }

  template <typename Value>
  void add(const std::vector<Value>& values) {
    add(values.size());
    for (const Value& value : values) add(value);
  }

  template <typename Value>
  void add(const std::map<std::string, Value>& values) {
    add(values.size());
    for (const auto& [name, value] : values) add(std::tie(name, value));
  }

  template <typename... Values>
  void add(const std::tuple<Values...>& values) {
    std::apply([this](const auto&... each) { (this->add(each), ...); }, values);
  }

  std::string bytes_;
};

/// The function that this process or the disk has for `key`, or else the one that `define` gives.
const runtime::Function& find_or_build(const Target& target, const KernelKey& key,
                                       const std::function<Kernel()>& define);

/// As find_or_build, for kernels of which a program may need any number. The process keeps only the
/// recent ones, and of the threads that miss together, one compiles.
runtime::Function find_or_build_recent(const Target& target, const KernelKey& key,
                                       const std::function<Kernel()>& define);

/// What `define` gives for these parameters, compiled once. `target` is from unchecked_target.
///
/// `define` is a plain function of topi's, so it has no captures. The key is made of it and of all
/// that it is passed, and so cannot leave out anything that the kernel depends on.
template <typename... Parameters>
const runtime::Function& compiled(const Target& target,
                                  Kernel (*define)(const Target&, Parameters...),
                                  const std::decay_t<Parameters>&... parameters) {
  return find_or_build(target, KernelKey(define, parameters...),
                       [=, &target] { return define(target, parameters...); });
}

}  // namespace tulle::topi

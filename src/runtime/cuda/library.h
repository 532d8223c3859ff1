// Finds and opens NVIDIA's libraries on first use, so that nothing links against them.
#pragma once

#include <cstdint>
#include <string>

namespace tulle::runtime::cuda {

/// A shared library that is looked for once and never closed: by its soname on the library path,
/// then under CUDA_HOME, CUDA_PATH, /usr/local/cuda and NVIDIA's wheels.
class [[gnu::visibility("default")]] Library {
 public:
  enum class Kind : uint8_t { kDriver, kNvrtc, kCusparse, kCublas };

  /// Safe from any thread. A missing library is no error here.
  static const Library& get(Kind kind);

  bool found() const { return handle_ != nullptr; }
  /// The file that was opened, or "".
  const std::string& path() const { return path_; }
  /// Why it was not found and how to get it, or "".
  const std::string& problem() const { return problem_; }

  /// Null if the library or the symbol is missing.
  void* find(const char* symbol) const;

  /// Points `function` at `symbol`. Throws OSError, with the reason, if that cannot be done.
  template <typename Function>
  void bind(Function*& function, const char* symbol) const {
    function = reinterpret_cast<Function*>(require(symbol));
  }

 private:
  explicit Library(Kind kind);
  void* require(const char* symbol) const;

  void* handle_ = nullptr;
  std::string path_;
  std::string problem_;
};

}  // namespace tulle::runtime::cuda

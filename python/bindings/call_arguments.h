// The arguments of one call from Python, as the runtime takes them.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "array_interop.h"
#include "gil.h"
#include "gpu_streams.h"
#include "tensors.h"

namespace tulle::python {

/// Converts without copying any array, and for the usual call without allocating. Make and destroy
/// it with the GIL held; the values stay valid without it.
class CallArguments {
 public:
  /// Names the argument at a position, for messages.
  using Label = std::function<std::string(int position)>;

  /// What becomes of a tensor that requires a gradient.
  enum class Gradients {
    kRefuse,  ///< It would be lost.
    kIgnore,  ///< The caller sees to it.
  };

  /// `tuple` must outlive this.
  CallArguments(py::handle tuple, const Label& label, Gradients gradients = Gradients::kRefuse);
  CallArguments(const CallArguments&) = delete;
  CallArguments& operator=(const CallArguments&) = delete;
  ~CallArguments();

  /// Runs `callee(values, count)` without the GIL, in the order of the arrays' streams.
  template <typename Callee>
  void pass_to(Callee callee) const {
    CallStreams streams = streams_;
    streams.add_ambient();
    const ReleasedGil released;
    const CallStreams::Scope scope(streams);
    callee(values_, count_);
  }

  /// For a matrix that the callee uses too.
  void add_matrix(runtime::Device device) { streams_.add_matrix(device); }

  /// An owning handle to the argument of this thread's innermost call that is the same array as
  /// `borrowed`, if there is one.
  static std::optional<runtime::NDArray> find_owner(const runtime::NDArray& borrowed);

 private:
  static constexpr int kInlineCount = 12;

  /// What a value points into.
  struct Storage {
    ArrayArgument described;
    std::optional<runtime::NDArray> shared;
  };

  runtime::Value convert(py::handle object, Storage& storage);
  std::optional<runtime::Value> convert_tensor(py::handle object, Storage& storage);

  py::handle tuple_;
  int count_;
  Gradients gradients_;
  TensorReader tensors_;
  runtime::Value inline_values_[kInlineCount];
  Storage inline_storage_[kInlineCount];
  std::unique_ptr<runtime::Value[]> heap_values_;
  std::unique_ptr<Storage[]> heap_storage_;
  runtime::Value* values_ = inline_values_;
  Storage* storage_ = inline_storage_;
  CallStreams streams_;
  const CallArguments* outer_ = nullptr;
};

}  // namespace tulle::python

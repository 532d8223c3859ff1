// Writes one kernel as CUDA text. Every lane of every operation gets a constant of its own, and
// vectors remain only as wide loads and stores.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "codegen/cuda/alignment.h"
#include "codegen/cuda/arithmetic.h"
#include "ir/analyzer.h"
#include "ir/kernel.h"
#include "runtime/cuda_kernel.h"
#include "tulle/base/error.h"
#include "tulle/base/target.h"

namespace tulle::codegen::cuda {

class Emitter {
 public:
  Emitter(const ir::Kernel& kernel, const Target& target, Prelude& prelude);

  /// Appends the kernel to `text`, under the name `symbol`. Throws ScheduleError if it needs more
  /// shared or local memory than there is. Call it once.
  runtime::CudaKernel emit_kernel(const std::string& symbol, std::string& text);

 private:
  using Lanes = std::vector<Operand>;
  using Action = std::function<void()>;

  struct Known {
    Lanes lanes;
    int64_t memory_version;
  };

  struct Storage {
    enum class Space : uint8_t { kGlobal, kShared, kLocal };
    Operand name;
    Space space;
    int32_t alignment = 0;  ///< That is certain, in bytes.
    int64_t extent = 0;     ///< Of a local array, whose elements have their register type.
    bool is_only_written = false;
  };

  /// What the kernel tests on entry, to choose the variant with more wide accesses.
  struct Assumptions {
    Premises multiples;
    std::map<Operand, int> addresses;  ///< The alignment of each, in bytes.
    bool pay_off = false;
  };

  /// Forgets, when it ends, the values and facts learned since it began.
  class Scope {
   public:
    explicit Scope(Emitter& emitter)
        : emitter_(emitter), facts_(emitter.analyzer_), size_(emitter.learned_.size()) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    Emitter& emitter_;
    ir::Analyzer::Scope facts_;
    size_t size_;
  };

  // emit_kernel.cc
  template <typename... Parts>
  void line(const Parts&... parts) {
    text_ += concat(std::string(2 * depth_, ' '), parts..., '\n');
  }
  /// Writes `body` one level deeper, in a scope of its own. The caller writes the braces.
  void nested(const Action& body);
  /// An identifier that resembles `hint` and clashes with nothing.
  std::string fresh_name(const std::string& hint);
  /// A new constant that holds `value`.
  Operand declare(DataType type, const std::string& value, const std::string& hint = "");
  std::string bind_parameters();
  void bind_threads();
  void emit_variants();
  std::string test_of(const Assumptions& assumptions);
  /// Whether the variant being written may rely on `premises`, which it then does.
  bool rely_on(const std::optional<Premises>& premises);

  // emit_expr.cc
  void remember(const Expr& expr, Lanes lanes);
  Lanes emit(const Expr& expr);
  Operand scalar(const Expr& expr) { return emit(expr)[0]; }
  Lanes emit_new(const Expr& expr);
  /// Applies `operation` in each lane; a scalar operand serves them all.
  Lanes each_lane(DataType type, const std::vector<Expr>& operands,
                  const std::function<std::string(const std::vector<Operand>&)>& operation);
  Lanes binary(const ir::Binary& node);
  Lanes multiply_add(const ir::Binary& node);
  Lanes dot_product(const ir::Binary& node);
  Lanes uniform_mask(const ir::Binary& node);
  Lanes cheap_division(const ir::Binary& node);
  Lanes select(const ir::Select& node);
  Lanes call(const ir::Call& node);
  Lanes bits(const ir::Call& node);
  Lanes tile_product(const ir::Call& node);
  Lanes ramp(const ir::Ramp& node);
  bool is_within(const Expr& size, int64_t low, int64_t high) const;

  // emit_access.cc
  const Storage& storage_of(const ir::Buffer& buffer) const;
  /// How many lanes one access moves, and where the first is. Nothing if that is one by one.
  std::optional<std::pair<int, Expr>> wide_access(const ir::Buffer& buffer, const Expr& offset,
                                                  const Lanes& mask);
  Lanes mask_of(const Expr& mask, int lanes);
  /// With `as_bits`, 16-bit floats stay as memory holds them.
  Lanes load(const ir::Load& node, bool as_bits = false);
  void store(const ir::Store& node);
  void allocate(const ir::Allocate& node);
  void prefetch(const ir::Prefetch& node);
  void check_shared_memory() const;

  // emit_stmt.cc
  void emit(const Stmt& stmt);
  void branch(const Expr& condition, const Action& then_case, const Action& else_case = {});
  void loop(const ir::For& node);
  void while_loop(const ir::While& node);
  void let(const ir::Let& node);
  void check(const ir::Assert& node);
  void report(const ir::Assert& node, size_t lane);

  const ir::Kernel& kernel_;
  const ir::Launch& launch_;
  const Target& target_;
  Prelude& prelude_;
  Arithmetic arithmetic_;
  ir::BufferSet changing_;
  Alignment alignment_;
  ir::Analyzer analyzer_;
  bool checks_;

  std::string text_;
  size_t depth_ = 1;
  int names_ = 0;

  std::unordered_map<Expr, Known, ir::ExprHash, ir::ExprEqual> known_;
  std::vector<Expr> learned_;
  /// Grows wherever memory may have changed.
  int64_t memory_version_ = 0;
  Operand lane_group_;

  std::unordered_map<const ir::Buffer*, Storage> storage_;
  /// Each shared array so far and its bytes, rounded up to the alignment of the next.
  std::vector<std::pair<std::string, int64_t>> shared_arrays_;
  int64_t shared_bytes_ = 0;
  int64_t local_bytes_ = 0;

  /// Set while writing the variant that may assume things.
  std::optional<Assumptions> assumed_;
};

}  // namespace tulle::codegen::cuda

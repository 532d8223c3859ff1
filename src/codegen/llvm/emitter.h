// Walks a kernel's body and writes LLVM instructions. Expressions, statements and memory accesses
// call one another, so they share this class; each has a source file.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <map>
#include <unordered_map>

#include "codegen/llvm/arithmetic.h"
#include "ir/dot_product.h"
#include "ir/kernel.h"
#include "ir/walk.h"
#include "runtime/cpu_kernel.h"

namespace tulle::codegen {

class Emitter {
 public:
  /// `context` points to the runtime::KernelContext.
  Emitter(const ir::Kernel& kernel, const Abilities& abilities, llvm::IRBuilder<>& builder,
          llvm::Value* context);

  void bind(const Expr& variable, llvm::Value* value);
  void bind(const ir::Buffer& buffer, llvm::Value* address);
  void loop(const Expr& variable, llvm::Value* begin, llvm::Value* end, const Stmt& body);

 private:
  using Value = llvm::Value;
  using Action = llvm::function_ref<void()>;

  /// An expression that has been emitted where it dominates the insertion point.
  struct Known {
    Value* value;
    int64_t memory_version;
    /// For a vector variable, its definition, if that gives the same value wherever it is emitted.
    Expr definition;
  };

  struct Storage {
    Value* address = nullptr;  ///< Null for a register tile.
    std::map<int64_t, llvm::AllocaInst*> registers;
    /// On the stack, the elements that exist, padding included.
    int64_t stack_elements = 0;
    /// The same without padding.
    int64_t stack_extent = 0;
    /// Whether the registers hold their lanes in the order of `interleaved`.
    bool is_interleaved = false;
  };

  /// Forgets, when it ends, what was bound and emitted during its life.
  class Scope {
   public:
    explicit Scope(Emitter& emitter) : emitter_(emitter), mark_(emitter.learned_.size()) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() {
      for (auto& learned = emitter_.learned_; learned.size() > mark_; learned.pop_back()) {
        emitter_.known_.erase(learned.back());
      }
    }

   private:
    Emitter& emitter_;
    size_t mark_;
  };

  // emit_expr.cc
  Value* emit(const Expr& expr);
  Value* emit_new(const Expr& expr);
  void remember(const Expr& expr, Value* value);
  Value* cast(DataType type, const Expr& value);
  Value* binary(const ir::Binary& node);
  Value* multiply_add(const ir::Binary& node);
  Value* tail_mask(const ir::Binary& node);
  Value* select(const ir::Select& node);
  Value* ramp(const ir::Ramp& node);
  Value* shuffle(const ir::Shuffle& node);

  // emit_dot.cc
  Value* dot_product(const ir::Binary& node);
  Value* saturated_pair(const ir::Cast& node);
  /// Whether the processor has instructions for it.
  bool is_native(const ir::DotProduct& dot) const;
  Value* side_by_side(const std::vector<Expr>& factors, int bits, bool is_interleaved);
  /// Whether the buffer gets dot products whose factors come in vectors of their own.
  bool sums_interleaved(const ir::Allocate& node) const;
  enum class Direction : uint8_t { kInto, kOutOf };
  /// Such products come out with their lanes in another order. Sums that stay in that order need no
  /// shuffle in their loop, since each cancels with its inverse. A sum has `parts` bytes.
  Value* interleaved(Value* sums, Direction direction, int parts);

  // emit_stmt.cc
  void emit(const Stmt& stmt);
  llvm::BasicBlock* new_block(const char* name);
  void branch(Value* condition, Action then_case, Action else_case = nullptr);
  /// Where `condition` holds, which it seldom does, runs `prepare` and returns `code`.
  void fail_if(Value* condition, int32_t code, Action prepare = nullptr);
  void while_loop(const ir::While& node);
  void let(const ir::Let& node);
  void check(const ir::Assert& node);
  Value* out_of_range(const ir::Assert& node, int lanes,
                      llvm::function_ref<Value*(const Expr&)> value_of);
  void report(const ir::Assert& node, Value* failed_lanes);
  void allocate(const ir::Allocate& node);
  void allocate_on_heap(const ir::Allocate& node);
  llvm::AllocaInst* stack_slot(llvm::Type* type, const ir::Buffer& buffer);
  Value* context_field(size_t offset);

  // emit_access.cc
  Value* load(const ir::Load& node);
  Value* load_contiguous(const ir::Load& node);
  Value* gather(const ir::Load& node);
  Value* gather_by_shuffle(const ir::Load& node);
  void store(const ir::Store& node);
  void store_contiguous(const ir::Store& node, Value* stored, Value* mask);
  void store_past_caches(const ir::Store& node, Value* vector, Value* first);
  void scatter(const ir::Store& node, Value* stored, Value* mask);
  void prefetch(const ir::Prefetch& node);
  const Storage& storage_of(const ir::Buffer& buffer) const;
  /// Whether every lane of a contiguous access, masked or not, lies in a stack array.
  bool within_stack(const ir::Buffer& buffer, const Expr& offset) const;
  Value* element(const ir::Buffer& buffer, Value* address, Value* offset);
  /// Of one lane of `offset`, or of a scalar `offset`.
  Value* address(const ir::Buffer& buffer, const Expr& offset, int lane = 0);
  using LaneValues = std::unordered_map<const ir::ExprNode*, Value*>;
  Value* lane_of(const Expr& expr, int lane, LaneValues& done);

  const ir::Kernel& kernel_;
  Abilities abilities_;
  llvm::IRBuilder<>& b_;
  Arithmetic arithmetic_;
  Value* context_;
  /// The buffers whose contents may change while the kernel runs.
  ir::BufferSet mutable_buffers_;

  std::unordered_map<Expr, Known, ir::ExprHash, ir::ExprEqual> known_;
  std::vector<Expr> learned_;
  /// Changes wherever memory may have; a Known that reads memory holds for one version only.
  int64_t memory_version_ = 0;
  std::unordered_map<const ir::Buffer*, Storage> storage_;
  int64_t stack_bytes_ = 0;
};

}  // namespace tulle::codegen

#include "driver/spell_kernels.h"

#include <dmlc/logging.h>

#include <unordered_map>

#include "runtime/module/byte_stream.h"

namespace tulle::driver {
namespace {

class Speller {
 public:
  enum class Detail : uint8_t { kAll, kForm };

  Speller(std::string& bytes, Detail detail) : writer_(bytes), detail_(detail) {
    // These mean what they do by their identity, which a user's variable of that name lacks.
    put_all(ir::thread_variable(0), ir::thread_variable(1), ir::thread_variable(2), thread_count());
  }

  template <typename Element>
  void put(const std::vector<Element>& list) {
    put(list.size());
    for (const Element& element : list) put(element);
  }

 private:
  template <typename... Fields>
  void put_all(const Fields&... fields) {
    (put(fields), ...);
  }

  template <typename Number,
            typename = std::enable_if_t<std::is_integral_v<Number> || std::is_enum_v<Number>>>
  void put(Number number) {
    writer_.number(number);
  }

  template <typename Field>
  void put_label(const Field& field) {
    if (detail_ == Detail::kAll) put(field);
  }

  void put(double real) {
    uint64_t bits = 0;
    std::memcpy(&bits, &real, sizeof bits);
    put(bits);
  }

  void put(const std::string& text) { writer_.text(text); }
  void put(DataType type) { put_all(type.code, type.bits, type.lanes); }

  void put(const ir::Piece& piece) {
    put(piece.index());
    std::visit([this](const auto& chosen) { this->put(chosen); }, piece);
  }

  // Unpacking makes a new field of these three a compile error here.

  void put(const ir::Kernel& kernel) {
    const auto& [name, iteration, body, scalars, arrays, messages] = kernel;
    messages_ = &messages;
    put_label(name);
    put_all(iteration, scalars, arrays, body);
  }

  void put(const ir::Kernel::Scalar& scalar) {
    const auto& [variable, slot] = scalar;
    put(variable);
    put_label(slot);
  }

  void put(const ir::Kernel::Array& array) {
    const auto& [buffer, slot, alignment, aliased, streamed] = array;
    put_all(buffer, alignment, aliased, streamed);
    put_label(slot);
  }

  /// Writes the number of `object`, and tells whether its fields have yet to follow.
  bool introduce(const void* object) {
    const auto [entry, is_new] = numbers_.emplace(object, static_cast<uint32_t>(numbers_.size()));
    put(entry->second);
    return is_new;
  }

  void put(const ir::BufferRef& buffer) {
    if (!introduce(buffer.get()) || !buffer) return;
    put_label(buffer->name);
    put_all(buffer->dtype, buffer->shape);
  }

  void put(const Expr& expr) {
    if (!introduce(expr.get()) || !expr.defined()) return;
    put_all(expr->kind, expr->type, expr->args);
    switch (expr->kind) {
      case ir::ExprKind::kConstant: {
        const auto& constant = *ir::as<ir::Constant>(expr);
        return put_all(constant.integer, constant.real, constant.adapts);
      }
      case ir::ExprKind::kVariable: {
        const auto& variable = *ir::as<ir::Variable>(expr);
        put_label(variable.name);
        return put_all(variable.role, variable.begin, variable.end);
      }
      case ir::ExprKind::kBinary: return put(ir::as<ir::Binary>(expr)->op);
      case ir::ExprKind::kCall: return put(ir::as<ir::Call>(expr)->intrinsic);
      case ir::ExprKind::kLoad:
        return put_all(ir::as<ir::Load>(expr)->buffer, ir::as<ir::Load>(expr)->masked);
      case ir::ExprKind::kShuffle: return put(ir::as<ir::Shuffle>(expr)->picks);
      case ir::ExprKind::kCast:
      case ir::ExprKind::kSelect:
      case ir::ExprKind::kRamp:
      case ir::ExprKind::kBroadcast: return;
      case ir::ExprKind::kReduce: LOG(FATAL) << "a kernel holds a reduction";
    }
  }

  void put(const Stmt& stmt) {
    put(stmt.defined());
    if (!stmt.defined()) return;
    put(stmt->kind);
    put_own_fields(stmt);
    put_all(stmt->exprs, stmt->stmts);
  }

  void put_own_fields(const Stmt& stmt) {
    switch (stmt->kind) {
      case ir::StmtKind::kFor:
        return put_all(ir::as<ir::For>(stmt)->variable, ir::as<ir::For>(stmt)->loop_kind);
      case ir::StmtKind::kLet: return put(ir::as<ir::Let>(stmt)->variable);
      case ir::StmtKind::kStore:
        return put_all(ir::as<ir::Store>(stmt)->buffer, ir::as<ir::Store>(stmt)->masked);
      case ir::StmtKind::kAllocate:
        return put_all(ir::as<ir::Allocate>(stmt)->buffer, ir::as<ir::Allocate>(stmt)->team);
      case ir::StmtKind::kAssert:
        return put_all(ir::as<ir::Assert>(stmt)->message(), messages_->at(stmt.get()));
      case ir::StmtKind::kPrefetch: return put(ir::as<ir::Prefetch>(stmt)->buffer);
      case ir::StmtKind::kTogether: return put(ir::as<ir::Together>(stmt)->team);
      case ir::StmtKind::kBarrier: return put(ir::as<ir::Barrier>(stmt)->team);
      case ir::StmtKind::kWhile:
      case ir::StmtKind::kIf:
      case ir::StmtKind::kSequence:
      case ir::StmtKind::kLaunch: return;
      case ir::StmtKind::kCallExtern: LOG(FATAL) << "a kernel holds an extern call";
    }
  }

  runtime::ByteWriter writer_;
  Detail detail_;
  std::unordered_map<const void*, uint32_t> numbers_;
  const decltype(ir::Kernel::messages)* messages_ = nullptr;
};

}  // namespace

std::string spell_kernels(const std::vector<ir::Kernel>& kernels) {
  std::string bytes;
  Speller(bytes, Speller::Detail::kAll).put(kernels);
  return bytes;
}

std::string spell_form(const ir::Kernel& kernel) {
  std::string bytes;
  Speller(bytes, Speller::Detail::kForm).put(std::vector{kernel});
  return bytes;
}

}  // namespace tulle::driver

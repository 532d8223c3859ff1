#include <dmlc/logging.h>

#include <algorithm>

#include "codegen/cuda/emitter.h"
#include "ir/dot_product.h"
#include "ir/fold.h"
#include "ir/patterns.h"

namespace tulle::codegen::cuda {
namespace {

using ir::as;
using ir::BinaryOp;
using ir::Intrinsic;
using Operands = std::vector<Operand>;

bool is_power_of_two(int64_t value) { return value > 0 && (value & (value - 1)) == 0; }

}  // namespace

void Emitter::remember(const Expr& expr, Lanes lanes) {
  // This may replace a stale load of an outer scope, which is then forgotten with this one.
  known_.insert_or_assign(expr, Known{std::move(lanes), memory_version_});
  learned_.push_back(expr);
}

Emitter::Lanes Emitter::emit(const Expr& expr) {
  if (const auto* constant = as<ir::Constant>(expr)) return {literal(*constant)};
  const auto found = known_.find(expr);
  if (found != known_.end() &&
      (found->second.memory_version == memory_version_ || !ir::reads_any(expr, changing_))) {
    return found->second.lanes;
  }
  Lanes lanes = emit_new(expr);
  // What involves other threads must happen each time that it is reached.
  const auto* call = as<ir::Call>(expr);
  if (call == nullptr || call->intrinsic < Intrinsic::kAnyInLanes) remember(expr, lanes);
  return lanes;
}

Emitter::Lanes Emitter::emit_new(const Expr& expr) {
  const std::vector<Expr>& args = expr->args;
  switch (expr->kind) {
    case ir::ExprKind::kCast:
      return each_lane(expr.type(), args, [&](const Operands& x) {
        return arithmetic_.cast(expr.type(), args[0].type(), x[0]);
      });
    case ir::ExprKind::kBinary: return binary(*as<ir::Binary>(expr));
    case ir::ExprKind::kSelect: return select(*as<ir::Select>(expr));
    case ir::ExprKind::kCall: return call(*as<ir::Call>(expr));
    case ir::ExprKind::kLoad: return load(*as<ir::Load>(expr));
    case ir::ExprKind::kRamp: return ramp(*as<ir::Ramp>(expr));
    case ir::ExprKind::kBroadcast: return Lanes(expr.type().lanes, scalar(args[0]));
    case ir::ExprKind::kShuffle: {
      Lanes pool = emit(args[0]);
      for (Operand& lane : emit(args[1])) pool.push_back(std::move(lane));
      Lanes picked;
      for (const int pick : as<ir::Shuffle>(expr)->picks) picked.push_back(pool[pick]);
      return picked;
    }
    case ir::ExprKind::kConstant:
    case ir::ExprKind::kVariable:
    case ir::ExprKind::kReduce: break;
  }
  LOG(FATAL) << kernel_.name << " gives no value to " << expr;
  return {};
}

Emitter::Lanes Emitter::each_lane(DataType type, const std::vector<Expr>& operands,
                                  const std::function<std::string(const Operands&)>& operation) {
  std::vector<Lanes> values;
  values.reserve(operands.size());
  for (const Expr& operand : operands) values.push_back(emit(operand));
  Lanes result;
  Operands previous;
  for (size_t lane = 0; lane < type.lanes; ++lane) {
    Operands current;
    for (const Lanes& value : values) current.push_back(value[value.size() == 1 ? 0 : lane]);
    // Equal lanes keep one name, which is how a uniform mask is recognised.
    result.push_back(current == previous ? result.back() : declare(type, operation(current)));
    previous = std::move(current);
  }
  return result;
}

bool Emitter::is_within(const Expr& size, int64_t low, int64_t high) const {
  const ir::Linear form = ir::Linear::of(size);
  return analyzer_.can_prove_nonnegative(form.plus(-low)) &&
         (high == INT64_MAX || analyzer_.can_prove_nonnegative(form.times(-1).plus(high)));
}

Emitter::Lanes Emitter::binary(const ir::Binary& node) {
  for (const auto special : {&Emitter::multiply_add, &Emitter::dot_product, &Emitter::uniform_mask,
                             &Emitter::cheap_division}) {
    if (Lanes lanes = (this->*special)(node); !lanes.empty()) return lanes;
  }
  const DataType type = node.a().type();
  // Sizes do not overflow, but what an array holds may be anything until it has been checked.
  const bool plain = type.is_index() && node.op <= BinaryOp::kMul && !checks_ && !node.reads_memory;
  // With a constant first, as in a ReLU, the test for NaN folds away.
  const bool swaps = (node.op == BinaryOp::kMin || node.op == BinaryOp::kMax) &&
                     as<ir::Constant>(ir::without_broadcast(node.b())) != nullptr;
  return each_lane(node.type, node.args, [&](const Operands& x) {
    return plain ? plain_binary(node.op, x[0], x[1])
                 : arithmetic_.binary(node.op, type, x[swaps ? 1 : 0], x[swaps ? 0 : 1]);
  });
}

/// Empty unless the node adds or subtracts a floating product.
Emitter::Lanes Emitter::multiply_add(const ir::Binary& node) {
  const std::optional<ir::MultiplyAdd> form = ir::as_multiply_add(node);
  if (!form) return {};
  const char* product_sign = form->negates_product ? "-" : "";
  const char* addend_sign = form->negates_addend ? "-" : "";
  return each_lane(node.type, {form->x, form->y, form->addend}, [&](const Operands& x) {
    return concat(node.type.bits == 64 ? "fma(" : "fmaf(", product_sign, x[0], ", ", x[1], ", ",
                  addend_sign, x[2], ")");
  });
}

/// Empty unless the node sums four products of bytes.
Emitter::Lanes Emitter::dot_product(const ir::Binary& node) {
  const std::optional<ir::DotProduct> dot = ir::as_dot_product(node);
  if (!dot || !dot->is_of_bytes() || dot->saturates) return {};
  const auto words = [&](const std::vector<Expr>& bytes) {
    const DataType word = DataType::unsigned_int(32).with_lanes(node.type.lanes);
    return each_lane(word, bytes, [&](const Operands& x) {
      return concat(prelude_.use("word"), "(", x[0], ", ", x[1], ", ", x[2], ", ", x[3], ")");
    });
  };
  const Lanes a = words(dot->a);
  const Lanes b = words(dot->b);
  Lanes sums = dot->addend.defined() ? emit(dot->addend) : Lanes(node.type.lanes, "0");
  for (size_t lane = 0; lane < sums.size(); ++lane) {
    sums[lane] =
        declare(node.type, concat(prelude_.use("dot"), "<", register_type(dot->a[0].type()), ", ",
                                  register_type(dot->b[0].type()), ">(", a[lane], ", ", b[lane],
                                  ", ", sums[lane], ")"));
  }
  return sums;
}

/// Empty unless the node is the mask of a tail, and all its lanes agree, as they do where the
/// length is a whole number of vectors.
Emitter::Lanes Emitter::uniform_mask(const ir::Binary& node) {
  const int lanes = node.type.lanes;
  if (lanes == 1 || !is_power_of_two(lanes)) return {};
  const Expr turn = alignment_.turning_lane(node);
  if (!turn.defined() || !rely_on(alignment_.multiple_of(turn, lanes))) return {};
  const bool is_narrow = !node.a().type().is_index();
  if (is_narrow && is_within(turn, 1, INT32_MAX)) return Lanes(lanes, "true");
  const auto first = [this](const Expr& vector) {
    const std::optional<Line> line = alignment_.as_line(vector);
    return line ? line->base : vector->args[0];
  };
  const Expr first_lane = ir::Binary::make(node.op, first(node.a()), first(node.b()));
  return Lanes(lanes, analyzer_.can_prove(first_lane) ? "true" : scalar(first_lane));
}

/// Empty unless the node divides signed integers, and needs no correction to round down.
Emitter::Lanes Emitter::cheap_division(const ir::Binary& node) {
  const bool quotient = node.op == BinaryOp::kDiv;
  if (!node.type.is_signed() || (!quotient && node.op != BinaryOp::kMod)) return {};
  const int64_t divisor = ir::as_integer(ir::without_broadcast(node.b())).value_or(0);
  if (is_power_of_two(divisor)) {
    return each_lane(node.type, {node.a()}, [&](const Operands& x) {
      return quotient ? concat(x[0], " >> ", __builtin_ctzll(divisor))
                      : concat(x[0], " & ", integer_literal(node.type, divisor - 1));
    });
  }
  if (node.type != DataType::index() || !is_within(node.a(), 0, INT64_MAX) ||
      !is_within(node.b(), 1, INT64_MAX)) {
    return {};
  }
  const bool narrow = is_within(node.a(), 0, UINT32_MAX) && is_within(node.b(), 0, UINT32_MAX);
  const std::string as_unsigned = narrow ? "(unsigned)" : "(unsigned long long)";
  return each_lane(node.type, node.args, [&](const Operands& x) {
    return plain_binary(node.op, as_unsigned + x[0], as_unsigned + x[1]);
  });
}

Emitter::Lanes Emitter::select(const ir::Select& node) {
  const bool reads_memory = node.if_true()->reads_memory || node.if_false()->reads_memory;

  if (node.condition().type().is_vector() || !reads_memory) {
    return each_lane(node.type, node.args,
                     [](const Operands& x) { return concat(x[0], " ? ", x[1], " : ", x[2]); });
  }
  Lanes chosen;
  for (int lane = 0; lane < node.type.lanes; ++lane) {
    chosen.push_back(fresh_name(""));
    line(register_type(node.type), " ", chosen.back(), ";");
  }
  const auto arm = [&](const Expr& value) {
    const Lanes lanes = emit(value);
    for (size_t lane = 0; lane < lanes.size(); ++lane) line(chosen[lane], " = ", lanes[lane], ";");
  };
  branch(node.condition(), [&] { arm(node.if_true()); }, [&] { arm(node.if_false()); });
  return chosen;
}

Emitter::Lanes Emitter::call(const ir::Call& node) {
  const Expr& value = node.args[0];
  switch (node.intrinsic) {
    case Intrinsic::kAnyLane: {
      Lanes lanes = emit(value);
      lanes.erase(std::unique(lanes.begin(), lanes.end()), lanes.end());
      if (lanes.size() == 1) return lanes;
      std::string any;
      for (const Operand& lane : lanes) any += (any.empty() ? "" : " | ") + lane;
      return {declare(node.type, any)};
    }
    case Intrinsic::kAnyInLanes:
      return each_lane(node.type, {value}, [&](const Operands& x) {
        return concat("__any_sync(", lane_group_, ", ", x[0], ") != 0");
      });
    case Intrinsic::kAnyInBlock: {
      Lanes any = each_lane(node.type, {value}, [](const Operands& x) {
        return concat("__syncthreads_or(", x[0], ") != 0");
      });
      ++memory_version_;
      return any;
    }
    case Intrinsic::kBits: return bits(node);
    case Intrinsic::kTilesOfFloat16:
    case Intrinsic::kTilesOfBfloat16: return tile_product(node);
    case Intrinsic::kExchange: {
      const Operand distance = scalar(node.args[1]);
      // Types narrower than a register travel as int.
      const std::string carrier =
          node.type.bits < 32 && !node.type.is_float() ? "int" : register_type(node.type);
      return each_lane(node.type, {value}, [&](const Operands& x) {
        return concat("__shfl_xor_sync(", lane_group_, ", (", carrier, ")", x[0], ", (int)",
                      distance, ")");
      });
    }
    default:
      return each_lane(node.type, node.args, [&](const Operands& x) {
        return arithmetic_.call(node.intrinsic, node.type, x);
      });
  }
}

Emitter::Lanes Emitter::bits(const ir::Call& node) {
  const Expr& value = node.args[0];
  const auto* read = as<ir::Load>(value);
  if (read != nullptr && storage_of(*read->buffer).space != Storage::Space::kLocal)
    return load(*read, true);
  return each_lane(node.type, {value},
                   [&](const Operands& x) { return arithmetic_.to_memory(value.type(), x[0]); });
}

Emitter::Lanes Emitter::tile_product(const ir::Call& node) {
  std::string words;
  for (int i = 0; i < 12; i += 2)
    words +=
        concat(", ", scalar(node.args[i]), " | (unsigned)", scalar(node.args[i + 1]), " << 16");
  Lanes sums;
  for (int i = 12; i < 16; ++i) {
    const Operand start = scalar(node.args[i]);
    line("float ", sums.emplace_back(fresh_name("")), " = ", start, ";");
  }
  line(prelude_.use("mma"), "<", node.intrinsic == Intrinsic::kTilesOfBfloat16 ? "true" : "false",
       ">(", sums[0], ", ", sums[1], ", ", sums[2], ", ", sums[3], words, ");");
  return sums;
}

Emitter::Lanes Emitter::ramp(const ir::Ramp& node) {
  Lanes lanes;
  for (int lane = 0; lane < node.type.lanes; ++lane) {
    const Expr steps = ir::Constant::make(node.type.element(), lane);
    lanes.push_back(scalar(
        ir::fold(BinaryOp::kAdd, node.base(), ir::fold(BinaryOp::kMul, node.stride(), steps))));
  }
  return lanes;
}

}  // namespace tulle::codegen::cuda

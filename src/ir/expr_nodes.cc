#include <dmlc/logging.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <tuple>

#include "ir/nodes.h"
#include "tulle/base/error.h"

namespace tulle::ir {
namespace {

// Passes recurse over expressions, and must fit the stack of any thread.
constexpr int32_t kMaxDepth = 1000;
// Printing and comparing take time in proportion to the size, which doubles with each reuse of a
// part.
constexpr int32_t kMaxSize = 1 << 20;

size_t mix(size_t seed, size_t value) {
  return (seed ^ value) * 0x9E3779B97F4A7C15ULL + (seed >> 29U);
}

int64_t bits_of(double value) {
  int64_t bits = 0;
  std::memcpy(&bits, &value, sizeof bits);
  return bits;
}

/// What tells apart two nodes of one kind and type that have equal children.
int64_t identity_of(const ExprNode& node) {
  switch (node.kind) {
    case ExprKind::kConstant: {
      const auto& constant = static_cast<const Constant&>(node);
      return node.type.is_inexact() ? bits_of(constant.real) : constant.integer;
    }
    case ExprKind::kVariable: return static_cast<const Variable&>(node).id;
    case ExprKind::kBinary: return static_cast<int64_t>(static_cast<const Binary&>(node).op);
    case ExprKind::kCall: return static_cast<int64_t>(static_cast<const Call&>(node).intrinsic);
    case ExprKind::kLoad: return static_cast<const Load&>(node).buffer->id;
    case ExprKind::kReduce: return static_cast<const Reduce&>(node).component;
    default: return 0;
  }
}

template <typename Node>
Expr finish(Node node, DataType type, std::vector<Expr> args) {
  node.kind = Node::kKind;
  node.type = type;
  node.args = std::move(args);
  node.hash = mix(mix(static_cast<size_t>(node.kind), type.bits), identity_of(node));
  for (const Expr& arg : node.args) {
    CHECK(arg.defined());
    node.hash = mix(node.hash, arg->hash);
    node.newest_variable = std::max(node.newest_variable, arg->newest_variable);
    node.depth = std::max(node.depth, arg->depth + 1);
    node.size = std::min(node.size + arg->size, kMaxSize);
    node.reads_memory |= arg->reads_memory;
  }
  if (node.size == kMaxSize) {
    throw ValueError(
        "written out, an expression has over a million operations; compute it in several stages");
  }
  if (node.depth > kMaxDepth) {
    throw ValueError("an expression is nested more than ", kMaxDepth,
                     " deep; use a reduction, or compute it in several stages");
  }
  return Expr(std::make_shared<const Node>(std::move(node)));
}

int64_t next_id() {
  static std::atomic<int64_t> count{0};
  return count++;
}

Expr finish_variable(Variable node, std::string name, DataType type) {
  node.name = std::move(name);
  node.id = node.newest_variable = next_id();
  return finish(std::move(node), type, {});
}

int64_t wrap(DataType type, int64_t value) {
  if (type.is_bool()) return value != 0 ? 1 : 0;
  const unsigned spare = 64U - type.bits;
  const uint64_t top = static_cast<uint64_t>(value) << spare;
  return type.is_signed() ? static_cast<int64_t>(top) >> spare : static_cast<int64_t>(top >> spare);
}

}  // namespace

Buffer::Buffer(std::string name, DataType dtype, std::vector<Expr> shape, const BufferOwner* owner)
    : name(std::move(name)), dtype(dtype), shape(std::move(shape)), owner(owner), id(next_id()) {}

Expr Constant::make(DataType type, int64_t value) {
  CHECK(!type.is_inexact() && !type.is_vector()) << type;
  Constant node;
  node.integer = wrap(type, value);
  return finish(std::move(node), type, {});
}

Expr Constant::make_real(DataType type, double value, bool adapts) {
  CHECK(type.is_inexact() && !type.is_vector()) << type;
  Constant node;
  node.real = value;
  node.adapts = adapts;
  return finish(std::move(node), type, {});
}

Expr Variable::make(std::string name, DataType type) {
  return finish_variable({}, std::move(name), type);
}

Expr Variable::make_size(std::string name, int64_t typical, int64_t least) {
  Variable node;
  node.typical = typical;
  node.least = least;
  return finish_variable(std::move(node), std::move(name), DataType::index());
}

Expr Variable::make_axis(std::string name, Role role, Expr begin, Expr end) {
  Variable node;
  node.role = role;
  node.begin = std::move(begin);
  node.end = std::move(end);
  return finish_variable(std::move(node), std::move(name), DataType::index());
}

Expr Cast::make(DataType type, Expr value) {
  CHECK_EQ(type.lanes, value.type().lanes);
  CHECK(type.is_complex() || !value.type().is_complex());
  return finish(Cast{}, type, {std::move(value)});
}

Expr Binary::make(BinaryOp op, Expr a, Expr b) {
  const DataType type = a.type();
  CHECK_EQ(type, b.type()) << a << " and " << b;
  if (op == BinaryOp::kMod || (op >= BinaryOp::kAnd && op <= BinaryOp::kShiftRight)) {
    CHECK(!type.is_float());
  }
  CHECK(!type.is_complex() || op <= BinaryOp::kMul);
  Binary node;
  node.op = op;
  return finish(std::move(node),
                is_comparison(op) ? DataType::boolean().with_lanes(type.lanes) : type,
                {std::move(a), std::move(b)});
}

Expr Select::make(Expr condition, Expr if_true, Expr if_false) {
  const DataType type = if_true.type();
  CHECK_EQ(type, if_false.type());
  CHECK(condition.type().is_bool());
  CHECK(!condition.type().is_vector() || condition.type().lanes == type.lanes);
  return finish(Select{}, type, {std::move(condition), std::move(if_true), std::move(if_false)});
}

Expr Call::make(Intrinsic intrinsic, std::vector<Expr> args) {
  const bool binary = intrinsic == Intrinsic::kAtan2 || intrinsic == Intrinsic::kFmod ||
                      intrinsic == Intrinsic::kPower || intrinsic == Intrinsic::kComplex;
  const bool exchange = intrinsic == Intrinsic::kExchange;
  const size_t count = intrinsic == Intrinsic::kProductError ? 3 : binary || exchange ? 2 : 1;
  CHECK_EQ(args.size(), multiplies_tiles(intrinsic) ? 16 : count) << name_of(intrinsic);
  Call node;
  node.intrinsic = intrinsic;
  if (multiplies_tiles(intrinsic))
    return finish(std::move(node), DataType::floating(32).with_lanes(4), std::move(args));
  DataType type = args[0].type();
  CHECK_EQ(exchange ? DataType::index() : type, args.back().type());
  if (intrinsic == Intrinsic::kBits) type = DataType::unsigned_int(16).with_lanes(type.lanes);
  if (intrinsic == Intrinsic::kAnyLane) type = type.element();
  if (intrinsic == Intrinsic::kReal || intrinsic == Intrinsic::kImag) type = type.part();
  if (intrinsic == Intrinsic::kComplex)
    type = DataType::complex(2 * type.bits).with_lanes(type.lanes);
  return finish(std::move(node), type, std::move(args));
}

Expr Load::make(BufferRef buffer, std::vector<Expr> subscripts, Expr mask) {
  const int lanes = subscripts.size() == 1 ? subscripts[0].type().lanes : 1;
  for (const Expr& subscript : subscripts) {
    CHECK_EQ(subscript.type(), DataType::index().with_lanes(lanes)) << buffer->name;
  }
  const DataType type = buffer->dtype.with_lanes(lanes);
  Load node;
  node.buffer = std::move(buffer);
  node.reads_memory = true;
  if (mask.defined()) {
    CHECK_EQ(mask.type(), DataType::boolean().with_lanes(lanes));
    node.masked = true;
    subscripts.push_back(std::move(mask));
  }
  return finish(std::move(node), type, std::move(subscripts));
}

Expr Ramp::make(Expr base, Expr stride, int lanes) {
  const DataType type = base.type();
  CHECK(type.is_integer() && !type.is_vector() && type == stride.type() && lanes > 1);
  return finish(Ramp{}, type.with_lanes(lanes), {std::move(base), std::move(stride)});
}

Expr Broadcast::make(Expr value, int lanes) {
  const DataType type = value.type();
  CHECK(!type.is_vector() && lanes > 1);
  return finish(Broadcast{}, type.with_lanes(lanes), {std::move(value)});
}

Expr Shuffle::make(Expr a, Expr b, std::vector<int> picks) {
  const DataType type = a.type();
  CHECK(type.is_vector() && type == b.type() && !picks.empty());
  for (const int pick : picks) CHECK(pick >= 0 && pick < 2 * type.lanes);
  const int lanes = static_cast<int>(picks.size());
  Shuffle node;
  node.picks = std::move(picks);
  return finish(std::move(node), type.with_lanes(lanes), {std::move(a), std::move(b)});
}

Expr Reduce::make(std::shared_ptr<const Combiner> combiner, std::vector<Expr> axes,
                  std::vector<Expr> values, Expr where, int component) {
  CHECK_EQ(values.size(), combiner->combined.size());
  CHECK(where.type().is_bool());
  const DataType type = values.at(component).type();
  Reduce node;
  node.combiner = std::move(combiner);
  node.axes = std::move(axes);
  node.component = component;
  values.push_back(std::move(where));
  return finish(std::move(node), type, std::move(values));
}

const char* name_of(Intrinsic intrinsic) {
  switch (intrinsic) {
    case Intrinsic::kAbs: return "abs";
    case Intrinsic::kAcos: return "acos";
    case Intrinsic::kAsin: return "asin";
    case Intrinsic::kAtan: return "atan";
    case Intrinsic::kFence: return "fence";
    case Intrinsic::kProductError: return "product_error";
    case Intrinsic::kAtan2: return "atan2";
    case Intrinsic::kCosh: return "cosh";
    case Intrinsic::kErfc: return "erfc";
    case Intrinsic::kExpm1: return "expm1";
    case Intrinsic::kLog1p: return "log1p";
    case Intrinsic::kSigmoid: return "sigmoid";
    case Intrinsic::kSinh: return "sinh";
    case Intrinsic::kTan: return "tan";
    case Intrinsic::kCeil: return "ceil";
    case Intrinsic::kCos: return "cos";
    case Intrinsic::kErf: return "erf";
    case Intrinsic::kExp: return "exp";
    case Intrinsic::kFloor: return "floor";
    case Intrinsic::kFmod: return "fmod";
    case Intrinsic::kLog: return "log";
    case Intrinsic::kNegate: return "negate";
    case Intrinsic::kPopcount: return "popcount";
    case Intrinsic::kPower: return "power";
    case Intrinsic::kRound: return "round";
    case Intrinsic::kSin: return "sin";
    case Intrinsic::kSqrt: return "sqrt";
    case Intrinsic::kTanh: return "tanh";
    case Intrinsic::kTrunc: return "trunc";
    case Intrinsic::kAnyLane: return "any_lane";
    case Intrinsic::kAnyInLanes: return "any_in_lanes";
    case Intrinsic::kAnyInBlock: return "any_in_block";
    case Intrinsic::kExchange: return "exchange";
    case Intrinsic::kBits: return "bits";
    case Intrinsic::kTilesOfFloat16: return "tiles_of_float16";
    case Intrinsic::kTilesOfBfloat16: return "tiles_of_bfloat16";
    case Intrinsic::kComplex: return "complex";
    case Intrinsic::kReal: return "real";
    case Intrinsic::kImag: return "imag";
  }
  return "";
}

std::optional<int64_t> as_integer(const Expr& expr) {
  const auto* constant = as<Constant>(expr);
  if (constant == nullptr || constant->type.is_inexact()) return std::nullopt;
  return constant->integer;
}

Expr with_args(const Expr& expr, std::vector<Expr> args) {
  const auto same = [](const Expr& a, const Expr& b) { return a.same_as(b); };
  if (std::equal(args.begin(), args.end(), expr->args.begin(), expr->args.end(), same)) return expr;
  const auto take_last = [&args] {
    Expr last = std::move(args.back());
    args.pop_back();
    return last;
  };
  const int lanes = expr->type.lanes;
  switch (expr->kind) {
    case ExprKind::kConstant:
    case ExprKind::kVariable: break;
    case ExprKind::kCast: return Cast::make(expr->type.with_lanes(args[0]->type.lanes), args[0]);
    case ExprKind::kBinary: return Binary::make(as<Binary>(expr)->op, args[0], args[1]);
    case ExprKind::kSelect: return Select::make(args[0], args[1], args[2]);
    case ExprKind::kCall: return Call::make(as<Call>(expr)->intrinsic, std::move(args));
    case ExprKind::kLoad: {
      const auto* load = as<Load>(expr);
      Expr mask = load->masked ? take_last() : Expr();
      return Load::make(load->buffer, std::move(args), std::move(mask));
    }
    case ExprKind::kRamp: return Ramp::make(args[0], args[1], lanes);
    case ExprKind::kBroadcast: return Broadcast::make(args[0], lanes);
    case ExprKind::kShuffle: return Shuffle::make(args[0], args[1], as<Shuffle>(expr)->picks);
    case ExprKind::kReduce: {
      const auto* reduce = as<Reduce>(expr);
      Expr where = take_last();
      return Reduce::make(reduce->combiner, reduce->axes, std::move(args), std::move(where),
                          reduce->component);
    }
  }
  LOG(FATAL) << expr << " has no children";
  return expr;
}

int compare(const Expr& a, const Expr& b) {
  if (a.same_as(b)) return 0;
  const auto key = [](const ExprNode& node) {
    return std::make_tuple(node.newest_variable, node.depth, node.kind, identity_of(node),
                           node.type.code, node.type.bits, node.type.lanes, node.args.size());
  };
  const auto key_a = key(*a.get());
  const auto key_b = key(*b.get());
  if (key_a != key_b) return key_a < key_b ? -1 : 1;
  for (size_t i = 0; i < a->args.size(); ++i) {
    // Equal operands repeat in x * x; comparing each pair once keeps such chains linear.
    if (i > 0 && a->args[i].same_as(a->args[i - 1]) && b->args[i].same_as(b->args[i - 1])) continue;
    if (const int order = compare(a->args[i], b->args[i])) return order;
  }
  if (const auto* shuffle = as<Shuffle>(a)) {
    const std::vector<int>& other = as<Shuffle>(b)->picks;
    if (shuffle->picks != other) return shuffle->picks < other ? -1 : 1;
  }
  if (const auto* reduce = as<Reduce>(a)) {
    // Each reduction has variables of its own in its combiner.
    return compare(reduce->combiner->left[0], as<Reduce>(b)->combiner->left[0]);
  }
  return 0;
}

bool equal(const std::vector<Expr>& a, const std::vector<Expr>& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), ExprEqual());
}

}  // namespace tulle::ir

// The loop IR: eleven kinds of expression and thirteen kinds of statement.
//
// Nodes are immutable and checked when made. Each keeps all its children in its base class, so
// that visiting, rewriting and comparing need no case per kind; subclasses only name them.
#pragma once

#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "tulle/ir/expr.h"

namespace tulle::ir {

/// Whatever defines a buffer's contents. Only the layer above knows its subclasses.
struct BufferOwner {
  BufferOwner() = default;
  BufferOwner(const BufferOwner&) = delete;
  BufferOwner& operator=(const BufferOwner&) = delete;
  virtual ~BufferOwner() = default;
};

/// An array. Buffers compare by identity.
struct Buffer {
  Buffer(std::string name, DataType dtype, std::vector<Expr> shape = {},
         const BufferOwner* owner = nullptr);

  std::string name;
  DataType dtype;
  /// Of a tensor. What is allocated, which may be less, is in its Allocate.
  std::vector<Expr> shape;
  const BufferOwner* owner;
  int64_t id;  ///< Orders buffers the same way in every run, which addresses would not.
};
using BufferRef = std::shared_ptr<const Buffer>;

// ---------------------------------------------------------------------------------------------
// Expressions

enum class ExprKind : uint8_t {
  kConstant,
  kVariable,
  kCast,
  kBinary,
  kSelect,
  kCall,
  kLoad,
  kRamp,
  kBroadcast,
  kShuffle,
  kReduce,
};

struct ExprNode {
  ExprKind kind{};
  DataType type;
  std::vector<Expr> args;

  // Summaries of the whole subtree.
  size_t hash = 0;
  int64_t newest_variable = -1;  ///< The highest Variable::id.
  int32_t depth = 1;
  int32_t size = 1;  ///< Written out as a tree.
  bool reads_memory = false;
};

struct Constant : ExprNode {
  static constexpr ExprKind kKind = ExprKind::kConstant;
  int64_t integer = 0;  ///< For a uint64, its bits.
  double real = 0;      ///< Not yet rounded to `type`. A complex constant has no imaginary part.
  /// A floating literal: float32 until it meets an operand of another floating type.
  bool adapts = false;

  /// Wraps `value` into an integer or bool type.
  static Expr make(DataType type, int64_t value);
  static Expr make_real(DataType type, double value, bool adapts = false);
};

struct Variable : ExprNode {
  static constexpr ExprKind kKind = ExprKind::kVariable;
  std::string name;
  /// Grows with each variable made, so a variable's bounds mention only lower ids.
  int64_t id = 0;

  /// Set on the axes of a definition or schedule, and on no variable of a lowered loop nest.
  enum class Role : uint8_t { kPlain, kOutputAxis, kReductionAxis } role = Role::kPlain;
  Expr begin;
  Expr end;
  /// Of a size_var, and otherwise negative.
  int64_t typical = -1;
  /// Of a size_var that is known to be positive: the least value that it has.
  int64_t least = 0;

  static Expr make(std::string name, DataType type = DataType::index());
  static Expr make_size(std::string name, int64_t typical, int64_t least = 0);
  static Expr make_axis(std::string name, Role role, Expr begin = {}, Expr end = {});
};

struct Cast : ExprNode {
  static constexpr ExprKind kKind = ExprKind::kCast;
  const Expr& value() const { return args[0]; }

  static Expr make(DataType type, Expr value);
};

enum class BinaryOp : uint8_t {
  kAdd,
  kSub,
  kMul,
  kDiv,  ///< Integers round down.
  kMod,  ///< Integers only; has the divisor's sign.
  kMin,
  kMax,
  kAnd,  ///< Bitwise; both sides are evaluated. Short-circuit logic is a Select.
  kOr,
  kXor,
  kShiftLeft,
  kShiftRight,
  kEq,
  kNe,
  kLt,
  kLe,
};

constexpr bool is_comparison(BinaryOp op) { return op >= BinaryOp::kEq; }

struct Binary : ExprNode {
  static constexpr ExprKind kKind = ExprKind::kBinary;
  BinaryOp op{};
  const Expr& a() const { return args[0]; }
  const Expr& b() const { return args[1]; }

  static Expr make(BinaryOp op, Expr a, Expr b);
};

/// With a scalar condition only the chosen arm is evaluated. With a vector condition both are, so
/// their loads carry masks.
struct Select : ExprNode {
  static constexpr ExprKind kKind = ExprKind::kSelect;
  const Expr& condition() const { return args[0]; }
  const Expr& if_true() const { return args[1]; }
  const Expr& if_false() const { return args[2]; }

  static Expr make(Expr condition, Expr if_true, Expr if_false);
};

enum class Intrinsic : uint8_t {
  kAbs,
  kAcos,
  kAsin,
  kAtan,
  kAtan2,
  kCeil,
  kCos,
  kCosh,
  kErf,
  kErfc,
  kExp,
  kExpm1,
  kFloor,
  kFmod,
  kLog,
  kLog1p,
  kNegate,
  kPopcount,
  kPower,
  kRound,
  kSigmoid,
  kSin,
  kSinh,
  kSqrt,
  kTan,
  kTanh,
  kTrunc,
  kFence,         ///< Its argument, rounded: a product under it joins no multiply-add.
  kProductError,  ///< (a, b, c): a · b − c, rounded once on every processor.
  kAnyLane,       ///< Whether a mask has a lane set.
  kBits,          ///< On a GPU: a 16-bit float as the uint16 that memory holds.
  // On a GPU, and only as the whole value of a Let or the condition of a While. Every thread of the
  // Team reaches them together.
  kAnyInLanes,  ///< Whether a bool holds in some thread of the lane group.
  kAnyInBlock,  ///< The same for the block; also a barrier.
  kExchange,    ///< (value, constant d): the value of the lane whose threadIdx.x is ours xor d.
  // A warp's A · B + C, for tiles of 16 by 16 and 16 by 8. The arguments are a thread's 8 elements
  // of A and 4 of B, as bits, and its 4 of C. It gets a vector of 4. PTX's mma.m16n8k16 says which.
  kTilesOfFloat16,
  kTilesOfBfloat16,
  // Beside these, only casts, selects, sums, differences and products take complex values.
  kComplex,  ///< (real, imaginary)
  kReal,
  kImag,
};

const char* name_of(Intrinsic intrinsic);
constexpr bool multiplies_tiles(Intrinsic intrinsic) {
  return intrinsic == Intrinsic::kTilesOfFloat16 || intrinsic == Intrinsic::kTilesOfBfloat16;
}

struct Call : ExprNode {
  static constexpr ExprKind kKind = ExprKind::kCall;
  Intrinsic intrinsic{};

  static Expr make(Intrinsic intrinsic, std::vector<Expr> args);
};

/// One subscript per axis until storage is flattened; after that a single one, which may be a
/// vector. Lanes that the mask turns off touch no memory and have no particular value.
struct Load : ExprNode {
  static constexpr ExprKind kKind = ExprKind::kLoad;
  BufferRef buffer;
  bool masked = false;
  std::vector<Expr> subscripts() const { return {args.begin(), args.end() - (masked ? 1 : 0)}; }
  const Expr& offset() const { return args[0]; }
  Expr mask() const { return masked ? args.back() : Expr(); }

  static Expr make(BufferRef buffer, std::vector<Expr> subscripts, Expr mask = {});
};

/// The vector base, base + stride, base + 2 * stride, ...
struct Ramp : ExprNode {
  static constexpr ExprKind kKind = ExprKind::kRamp;
  const Expr& base() const { return args[0]; }
  const Expr& stride() const { return args[1]; }

  static Expr make(Expr base, Expr stride, int lanes);
};

struct Broadcast : ExprNode {
  static constexpr ExprKind kKind = ExprKind::kBroadcast;
  const Expr& value() const { return args[0]; }

  static Expr make(Expr value, int lanes);
};

/// Picks lanes from two vectors of one type, numbered through both.
struct Shuffle : ExprNode {
  static constexpr ExprKind kKind = ExprKind::kShuffle;
  std::vector<int> picks;

  static Expr make(Expr a, Expr b, std::vector<int> picks);
};

/// How two tuples of partial results, `left` and `right`, become one.
struct Combiner {
  std::vector<Expr> left;
  std::vector<Expr> right;
  std::vector<Expr> combined;
  std::vector<Expr> identity;
};

/// One component of a reduction. It occurs only as the whole value of a compute.
struct Reduce : ExprNode {
  static constexpr ExprKind kKind = ExprKind::kReduce;
  std::shared_ptr<const Combiner> combiner;
  std::vector<Expr> axes;
  int component = 0;
  std::vector<Expr> values() const { return {args.begin(), args.end() - 1}; }
  const Expr& where() const { return args.back(); }

  static Expr make(std::shared_ptr<const Combiner> combiner, std::vector<Expr> axes,
                   std::vector<Expr> values, Expr where, int component);
};

// ---------------------------------------------------------------------------------------------
// Statements

enum class StmtKind : uint8_t {
  kFor,
  kWhile,
  kIf,
  kLet,
  kStore,
  kAllocate,
  kSequence,
  kAssert,
  kPrefetch,
  kCallExtern,
  kLaunch,
  kTogether,
  kBarrier,
};

/// Threads of a GPU that share something.
enum class Team : uint8_t {
  kThread,
  /// Those with equal threadIdx.y and .z. Only where blockDim.x is a constant power of two up
  /// to 32.
  kLanes,
  kBlock,
};

constexpr bool is_block_loop(LoopKind kind) {
  return kind >= LoopKind::kBlockX && kind <= LoopKind::kBlockZ;
}
constexpr bool is_thread_loop(LoopKind kind) { return kind >= LoopKind::kThreadX; }
/// 0, 1 or 2 for a block or thread loop over x, y or z.
constexpr int dimension_of(LoopKind kind) {
  return (static_cast<int>(kind) - static_cast<int>(LoopKind::kBlockX)) % 3;
}
/// "blockIdx.x", for a block or thread loop.
const char* name_of(LoopKind kind);
/// The variables threadIdx.x, .y and .z, which a Launch defines.
const Expr& thread_variable(int dimension);

struct StmtNode {
  StmtKind kind{};
  std::vector<Expr> exprs;
  std::vector<Stmt> stmts;
};

/// Evaluates its bounds once. It runs no iteration if end <= begin.
struct For : StmtNode {
  static constexpr StmtKind kKind = StmtKind::kFor;
  Expr variable;
  LoopKind loop_kind{};
  const Expr& begin() const { return exprs[0]; }
  const Expr& end() const { return exprs[1]; }
  const Stmt& body() const { return stmts[0]; }

  static Stmt make(Expr variable, Expr begin, Expr end, LoopKind kind, Stmt body);
};

struct While : StmtNode {
  static constexpr StmtKind kKind = StmtKind::kWhile;
  const Expr& condition() const { return exprs[0]; }
  const Stmt& body() const { return stmts[0]; }

  static Stmt make(Expr condition, Stmt body);
};

struct If : StmtNode {
  static constexpr StmtKind kKind = StmtKind::kIf;
  const Expr& condition() const { return exprs[0]; }
  const Stmt& then_case() const { return stmts[0]; }
  const Stmt& else_case() const { return stmts[1]; }

  static Stmt make(Expr condition, Stmt then_case, Stmt else_case = {});
};

struct Let : StmtNode {
  static constexpr StmtKind kKind = StmtKind::kLet;
  Expr variable;
  const Expr& value() const { return exprs[0]; }
  const Stmt& body() const { return stmts[0]; }

  static Stmt make(Expr variable, Expr value, Stmt body);
};

/// Subscripts and mask are as in Load.
struct Store : StmtNode {
  static constexpr StmtKind kKind = StmtKind::kStore;
  BufferRef buffer;
  bool masked = false;
  const Expr& value() const { return exprs[0]; }
  std::vector<Expr> subscripts() const {
    return {exprs.begin() + 1, exprs.end() - (masked ? 1 : 0)};
  }
  const Expr& offset() const { return exprs[1]; }
  Expr mask() const { return masked ? exprs.back() : Expr(); }

  static Stmt make(BufferRef buffer, const std::vector<Expr>& subscripts, Expr value,
                   Expr mask = {});
};

/// Uninitialised, row-major storage for the duration of the body.
struct Allocate : StmtNode {
  static constexpr StmtKind kKind = StmtKind::kAllocate;
  BufferRef buffer;
  Team team{};  ///< Who shares one copy. In a kernel, a thread or the block.
  const std::vector<Expr>& extents() const { return exprs; }
  const Stmt& body() const { return stmts[0]; }

  static Stmt make(BufferRef buffer, std::vector<Expr> extents, Stmt body,
                   Team team = Team::kThread);
};

/// The empty sequence is the statement that does nothing.
struct Sequence : StmtNode {
  static constexpr StmtKind kKind = StmtKind::kSequence;

  /// Splices in nested sequences, skips undefined statements, and returns a lone one as it is.
  static Stmt make(const std::vector<Stmt>& statements);
};

/// A piece of a message or an argument of an extern call.
using Piece = std::variant<std::string, BufferRef, Expr>;

/// Pieces whose expressions live among a node's children, from `first` on.
struct PieceList {
  std::vector<Piece> pieces;
  std::vector<Piece> resolve(const std::vector<Expr>& exprs, size_t first) const;
};

/// Fails the call unless low <= value <= high, in every lane that `active` leaves on.
struct Assert : StmtNode {
  static constexpr StmtKind kKind = StmtKind::kAssert;
  PieceList text;
  const Expr& value() const { return exprs[0]; }
  const Expr& low() const { return exprs[1]; }
  const Expr& high() const { return exprs[2]; }
  const Expr& active() const { return exprs[3]; }
  std::vector<Piece> message() const { return text.resolve(exprs, 4); }

  static Stmt make(Expr value, Expr low, Expr high, const std::vector<Piece>& message,
                   Expr active = {});
};

/// A hint; the element need not exist.
struct Prefetch : StmtNode {
  static constexpr StmtKind kKind = StmtKind::kPrefetch;
  BufferRef buffer;
  const std::vector<Expr>& subscripts() const { return exprs; }

  static Stmt make(BufferRef buffer, std::vector<Expr> subscripts);
};

struct CallExtern : StmtNode {
  static constexpr StmtKind kKind = StmtKind::kCallExtern;
  std::string name;
  PieceList list;
  /// The buffers among the arguments that the callee fills.
  std::vector<BufferRef> outputs;
  std::vector<Piece> arguments() const { return list.resolve(exprs, 0); }

  static Stmt make(std::string name, const std::vector<Piece>& arguments,
                   std::vector<BufferRef> outputs = {});
};

/// One GPU kernel. Every thread of every block runs the body; its block loops share out the work.
struct Launch : StmtNode {
  static constexpr StmtKind kKind = StmtKind::kLaunch;
  /// The threads of a block along x, y and z.
  const std::vector<Expr>& block() const { return exprs; }
  const Stmt& body() const { return stmts[0]; }

  static Stmt make(std::vector<Expr> block, Stmt body);
};

/// All threads of the team run the body, even those that an enclosing branch or loop leaves out.
/// Lowering turns it into plain control flow before anything is simplified.
struct Together : StmtNode {
  static constexpr StmtKind kKind = StmtKind::kTogether;
  Team team{};
  const Stmt& body() const { return stmts[0]; }

  static Stmt make(Team team, Stmt body);
};

/// Waits for the team, and makes its earlier stores visible to it.
struct Barrier : StmtNode {
  static constexpr StmtKind kKind = StmtKind::kBarrier;
  Team team{};

  static Stmt make(Team team);
};

// ---------------------------------------------------------------------------------------------

/// The node as a `Node`, or null if it is of another kind or undefined.
template <typename Node, typename Handle>
const Node* as(const Handle& handle) {
  return handle.defined() && handle->kind == Node::kKind ? static_cast<const Node*>(handle.get())
                                                         : nullptr;
}

inline const Binary* as_binary(const Expr& expr, BinaryOp op) {
  const auto* binary = as<Binary>(expr);
  return binary != nullptr && binary->op == op ? binary : nullptr;
}

/// The value of an integer or bool Constant.
std::optional<int64_t> as_integer(const Expr& expr);
inline bool is_integer(const Expr& expr, int64_t value) { return as_integer(expr) == value; }
inline Expr make_bool(bool value) { return Constant::make(DataType::boolean(), value ? 1 : 0); }
inline Stmt no_op() { return Sequence::make({}); }
inline bool is_no_op(const Stmt& s) { return s->kind == StmtKind::kSequence && s->stmts.empty(); }

/// The same node over other children, or the node itself if they are the ones it has.
Expr with_args(const Expr& expr, std::vector<Expr> args);
Stmt with_children(const Stmt& stmt, std::vector<Expr> exprs, std::vector<Stmt> stmts);

/// A structural total order: negative, zero or positive. An expression comes after its parts, and
/// after every expression whose variables are all older than its newest.
int compare(const Expr& a, const Expr& b);
inline bool equal(const Expr& a, const Expr& b) { return a->hash == b->hash && compare(a, b) == 0; }
bool equal(const std::vector<Expr>& a, const std::vector<Expr>& b);

struct ExprHash {
  size_t operator()(const Expr& expr) const { return expr->hash; }
};
struct ExprEqual {
  bool operator()(const Expr& a, const Expr& b) const { return equal(a, b); }
};

}  // namespace tulle::ir

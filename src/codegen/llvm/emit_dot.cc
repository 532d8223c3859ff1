// Widening dot products. The factors of one lane are brought together in a word of 32 bits.
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsX86.h>

#include <array>

#include "codegen/llvm/emitter.h"
#include "ir/dot_product.h"
#include "ir/patterns.h"

namespace tulle::codegen {
namespace {

namespace id = llvm::Intrinsic;
using ir::as;
using llvm::Value;

// Interleaving is one instruction only within segments of this size.
constexpr int kSegmentBytes = 16;

int lanes_of(const Value* vector) {
  return static_cast<int>(llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements());
}

/// The same bits as integers of another width.
Value* in_units(llvm::IRBuilder<>& b, int bits, Value* vector) {
  const int all = lanes_of(vector) * static_cast<int>(vector->getType()->getScalarSizeInBits());
  return b.CreateBitCast(vector, llvm::FixedVectorType::get(b.getIntNTy(bits), all / bits));
}

/// The elements of the lower or upper half of each segment, from `x` and `y` in turn.
Value* interleave(llvm::IRBuilder<>& b, Value* x, Value* y, int half) {
  const int lanes = lanes_of(x);
  const int segment =
      std::min(lanes, 8 * kSegmentBytes / static_cast<int>(x->getType()->getScalarSizeInBits()));
  llvm::SmallVector<int> picks;
  for (int lane = 0; lane < lanes; ++lane)
    picks.push_back(lane % 2 * lanes + lane / segment * segment +
                    (half * segment + lane % segment) / 2);
  return b.CreateShuffleVector(x, y, picks);
}

/// The bytes of each lane of two or four vectors together, in the order of Emitter::interleaved.
Value* interleave_bytes(llvm::IRBuilder<>& b, llvm::ArrayRef<Value*> bytes) {
  llvm::SmallVector<Value*> parts;
  for (const int half : {0, 1}) {
    Value* first = in_units(b, 16, interleave(b, bytes[0], bytes[1], half));
    if (bytes.size() == 2) {
      parts.push_back(first);
      continue;
    }
    Value* second = in_units(b, 16, interleave(b, bytes[2], bytes[3], half));
    for (const int quarter : {0, 1})
      parts.push_back(in_units(b, 32, interleave(b, first, second, quarter)));
  }
  return llvm::concatenateVectors(b, parts);
}

/// Takes the part of a whole vector that one register holds.
using Part = llvm::function_ref<Value*(Value*)>;

/// Joins what `make` gives for each register of vectors like `model`.
Value* by_registers(llvm::IRBuilder<>& b, int register_bytes, Value* model,
                    llvm::function_ref<Value*(Part)> make) {
  const int bits = static_cast<int>(model->getType()->getScalarSizeInBits());
  const int step = std::min(lanes_of(model), 8 * register_bytes / bits);
  llvm::SmallVector<Value*> registers;
  for (int start = 0; start < lanes_of(model); start += step) {
    registers.push_back(make([&](Value* whole) {
      return b.CreateShuffleVector(whole, llvm::createSequentialMask(start, step, 0));
    }));
  }
  return registers.size() == 1 ? registers[0] : llvm::concatenateVectors(b, registers);
}

/// For one register of x86's. `x` is the unsigned one.
Value* saturated_sums(llvm::IRBuilder<>& b, Value* x, Value* y) {
  Value* bytes = in_units(b, 8, x);
  const std::array<id::ID, 3> names{id::x86_ssse3_pmadd_ub_sw_128, id::x86_avx2_pmadd_ub_sw,
                                    id::x86_avx512_pmaddubs_w_512};
  return b.CreateIntrinsic(names.at(lanes_of(bytes) / 32), {}, {bytes, in_units(b, 8, y)});
}

struct Words {
  Value* value;
  bool is_signed;
};

/// The instructions for one register of sums.
class RegisterDot {
 public:
  RegisterDot(llvm::IRBuilder<>& builder, const DotInstructions& available, Value* sums)
      : b_(builder), available_(available), sums_(sums) {}

  Value* of_pairs(Value* x, Value* y) const {
    if (!available_.mixed_bytes) return b_.CreateAdd(sums_, pair_sums(x, y));
    return call(
        {id::x86_avx512_vpdpwssd_128, id::x86_avx512_vpdpwssd_256, id::x86_avx512_vpdpwssd_512},
        {sums_, x, y});
  }

  /// `x` is the unsigned one.
  Value* of_saturated_pairs(Value* x, Value* y) const {
    Value* halves = saturated_sums(b_, x, y);
    return b_.CreateAdd(sums_, pair_sums(halves, llvm::ConstantInt::get(halves->getType(), 1)));
  }

  Value* of_bytes(const Words& x, const Words& y) const {
    if (available_.pairs && !available_.mixed_bytes) {
      Value* even = pair_sums(widened(x, 0), widened(y, 0));
      return b_.CreateAdd(sums_, b_.CreateAdd(even, pair_sums(widened(x, 1), widened(y, 1))));
    }
    const bool is_mixed = x.is_signed != y.is_signed;
    if (is_mixed ? available_.mixed_bytes : !available_.pairs) return add_bytes(sums_, x, y);
    // With its top bit flipped, a byte of the other type is larger by what those bits stand for.
    Value* top = llvm::ConstantInt::get(sums_->getType(), 0x80808080U);
    Value* excess =
        add_bytes(llvm::Constant::getNullValue(sums_->getType()), {top, !x.is_signed}, y);
    return b_.CreateSub(add_bytes(sums_, {b_.CreateXor(x.value, top), !x.is_signed}, y), excess);
  }

 private:
  /// x86 has a name for each size of register.
  using Names = std::array<id::ID, 3>;

  Value* call(const Names& names, llvm::ArrayRef<Value*> operands) const {
    return b_.CreateIntrinsic(sums_->getType(), names.at(lanes_of(sums_) / 8), operands);
  }

  Value* pair_sums(Value* x, Value* y) const {
    return call({id::x86_sse2_pmadd_wd, id::x86_avx2_pmadd_wd, id::x86_avx512_pmaddw_d_512},
                {in_units(b_, 16, x), in_units(b_, 16, y)});
  }

  /// The even or the odd bytes, in 16 bits each.
  Value* widened(const Words& words, int odd) const {
    Value* high = in_units(b_, 16, words.value);
    if (odd == 0) high = b_.CreateShl(high, 8);
    return words.is_signed ? b_.CreateAShr(high, 8) : b_.CreateLShr(high, 8);
  }

  /// For types that the processor takes as they are.
  Value* add_bytes(Value* sums, Words x, Words y) const {
    if (x.is_signed) std::swap(x, y);
    if (available_.pairs) {
      return call(
          {id::x86_avx512_vpdpbusd_128, id::x86_avx512_vpdpbusd_256, id::x86_avx512_vpdpbusd_512},
          {sums, x.value, y.value});
    }
    llvm::Type* type = sums->getType();
    Value* first = in_units(b_, 8, x.value);
    Value* second = in_units(b_, 8, y.value);
    if (x.is_signed != y.is_signed)
      return b_.CreateIntrinsic(type, id::aarch64_neon_usdot, {sums, first, second});
    if (available_.like_bytes) {
      return b_.CreateIntrinsic(type, x.is_signed ? id::aarch64_neon_sdot : id::aarch64_neon_udot,
                                {sums, first, second});
    }
    auto* wide = llvm::FixedVectorType::get(b_.getInt16Ty(), 8);
    const auto pairs = [&](int start) {
      const auto half = [&](Value* bytes) {
        Value* part = b_.CreateShuffleVector(bytes, llvm::createSequentialMask(start, 8, 0));
        return b_.CreateIntCast(part, wide, x.is_signed);
      };
      Value* factor = half(first);
      return b_.CreateIntrinsic(type,
                                x.is_signed ? id::aarch64_neon_saddlp : id::aarch64_neon_uaddlp,
                                {b_.CreateMul(factor, half(second))});
    };
    Value* low = pairs(0);
    return b_.CreateAdd(sums, b_.CreateIntrinsic(type, id::aarch64_neon_addp, {low, pairs(8)}));
  }

  llvm::IRBuilder<>& b_;
  const DotInstructions& available_;
  Value* sums_;
};

/// Whether the factors differ between lanes, and must be interleaved.
bool are_apart(const std::vector<Expr>& factors) {
  const auto is_uniform = [](const Expr& factor) { return as<ir::Broadcast>(factor) != nullptr; };
  return !llvm::all_of(factors, is_uniform) && !ir::adjacent_factors(factors).defined();
}

bool interleaves(const ir::DotProduct& dot) { return are_apart(dot.a) || are_apart(dot.b); }

}  // namespace

bool Emitter::is_native(const ir::DotProduct& dot) const {
  const DotInstructions& available = abilities_.dots;
  const DataType type = dot.a[0].type();
  if (type.lanes < (dot.saturates ? 8 : 4)) return false;
  if (dot.saturates)
    return available.saturated_pairs && type.is_signed() != dot.b[0].type().is_signed();
  if (!dot.is_of_bytes()) return available.pairs && !interleaves(dot);
  // Without such an instruction, NEON gains nothing by interleaving.
  return available.pairs || available.like_bytes || !interleaves(dot);
}

bool Emitter::sums_interleaved(const ir::Allocate& node) const {
  const auto is_it = [this](const ir::DotProduct& dot) {
    return is_native(dot) && interleaves(dot);
  };
  const DataType type = node.buffer->dtype;
  if (type != DataType::signed_int(16) && type != DataType::signed_int(32)) return false;
  return ir::any_stmt(node.body(), [&](const Stmt& stmt) {
    const auto* store = as<ir::Store>(stmt);
    return store != nullptr && store->buffer == node.buffer &&
           ir::any_dot_product(store->value(), is_it);
  });
}

Value* Emitter::interleaved(Value* sums, Direction direction, int parts) {
  if (!sums->getType()->isVectorTy() || lanes_of(sums) <= kSegmentBytes) return sums;
  const int lanes = lanes_of(sums);
  const int together = kSegmentBytes / parts;
  llvm::SmallVector<int> into(lanes);
  llvm::SmallVector<int> out_of(lanes);
  for (int lane = 0; lane < lanes; ++lane) {
    out_of[lane] = lane % kSegmentBytes / together * (lanes / parts) +
                   lane / kSegmentBytes * together + lane % together;
    into[out_of[lane]] = lane;
  }
  if (direction == Direction::kOutOf) return b_.CreateShuffleVector(sums, out_of);
  // LLVM would not see that the shuffles of a sum's terms cancel with that of the sum.
  auto* shuffle = llvm::dyn_cast<llvm::ShuffleVectorInst>(sums);
  if (shuffle != nullptr && shuffle->getShuffleMask().equals(out_of) && !shuffle->changesLength())
    return shuffle->getOperand(0);
  auto* sum = llvm::dyn_cast<llvm::BinaryOperator>(sums);
  if (sum == nullptr || sum->getOpcode() != llvm::Instruction::Add || sum->hasNUsesOrMore(2))
    return b_.CreateShuffleVector(sums, into);
  Value* first = interleaved(sum->getOperand(0), direction, parts);
  return b_.CreateAdd(first, interleaved(sum->getOperand(1), direction, parts));
}

/// An integer of `bits` for each lane, which holds its factors.
Value* Emitter::side_by_side(const std::vector<Expr>& factors, int bits, bool is_interleaved) {
  const auto count = static_cast<int>(factors.size());
  const DataType type = factors[0].type();
  const Expr together = ir::adjacent_factors(factors);
  Value* all = nullptr;
  if (together.defined() && storage_of(*as<ir::Load>(together)->buffer).address != nullptr) {
    all = emit(together);
  } else {
    llvm::SmallVector<Value*> each;
    for (const Expr& factor : factors) each.push_back(emit(factor));
    if (are_apart(factors)) return interleave_bytes(b_, each);
    all = b_.CreateShuffleVector(llvm::concatenateVectors(b_, each),
                                 llvm::createInterleaveMask(padded_lanes(type.lanes), count));
  }
  all = b_.CreateIntCast(all, all->getType()->getWithNewBitWidth(bits / count), type.is_signed());
  if (lanes_of(all) == count)
    return arithmetic_.splat(b_.CreateBitCast(all, b_.getIntNTy(bits)), type.lanes);
  all = in_units(b_, bits, all);
  return is_interleaved ? interleaved(all, Direction::kInto, count) : all;
}

/// Null unless the node is a dot product that the processor has instructions for.
Value* Emitter::dot_product(const ir::Binary& node) {
  const std::optional<ir::DotProduct> dot = ir::as_dot_product(node);
  if (!dot || !is_native(*dot)) return nullptr;
  const bool is_interleaved = interleaves(*dot);
  Value* sums = dot->addend.defined()
                    ? emit(dot->addend)
                    : llvm::Constant::getNullValue(arithmetic_.register_type(node.type));
  if (is_interleaved) sums = interleaved(sums, Direction::kInto, 4);
  Words x{side_by_side(dot->a, 32, is_interleaved), dot->a[0].type().is_signed()};
  Words y{side_by_side(dot->b, 32, is_interleaved), dot->b[0].type().is_signed()};
  if (x.is_signed) std::swap(x, y);
  Value* all = by_registers(b_, abilities_.dots.vector_bytes, sums, [&](Part part) {
    const RegisterDot one(b_, abilities_.dots, part(sums));
    const Words first{part(x.value), x.is_signed};
    const Words second{part(y.value), y.is_signed};
    return dot->saturates       ? one.of_saturated_pairs(first.value, second.value)
           : dot->is_of_bytes() ? one.of_bytes(first, second)
                                : one.of_pairs(first.value, second.value);
  });
  return is_interleaved ? interleaved(all, Direction::kOutOf, 4) : all;
}

/// Null as above.
Value* Emitter::saturated_pair(const ir::Cast& node) {
  const std::optional<ir::DotProduct> dot = ir::as_dot_product(node);
  if (!dot || !is_native(*dot)) return nullptr;
  const bool is_interleaved = interleaves(*dot);
  Value* x = side_by_side(dot->a, 16, is_interleaved);
  Value* y = side_by_side(dot->b, 16, is_interleaved);
  if (dot->a[0].type().is_signed()) std::swap(x, y);
  Value* all = by_registers(b_, abilities_.dots.vector_bytes, x, [&](Part part) {
    Value* first = part(x);
    return saturated_sums(b_, first, part(y));
  });
  return is_interleaved ? interleaved(all, Direction::kOutOf, 2) : all;
}

}  // namespace tulle::codegen

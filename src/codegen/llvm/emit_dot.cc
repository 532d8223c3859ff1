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

/// A word for each lane of four vectors of bytes, in the order of Emitter::interleaved.
Value* interleave_bytes(llvm::IRBuilder<>& b, const std::array<Value*, 4>& bytes) {
  llvm::SmallVector<Value*> quarters;
  for (const int half : {0, 1}) {
    Value* first = in_units(b, 16, interleave(b, bytes[0], bytes[1], half));
    Value* second = in_units(b, 16, interleave(b, bytes[2], bytes[3], half));
    for (const int quarter : {0, 1})
      quarters.push_back(in_units(b, 32, interleave(b, first, second, quarter)));
  }
  return llvm::concatenateVectors(b, quarters);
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
    const id::ID name = sized(
        {id::x86_ssse3_pmadd_ub_sw_128, id::x86_avx2_pmadd_ub_sw, id::x86_avx512_pmaddubs_w_512});
    Value* halves = b_.CreateIntrinsic(name, {}, {in_units(b_, 8, x), in_units(b_, 8, y)});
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

  id::ID sized(const Names& names) const { return names.at(lanes_of(sums_) / 8); }
  Value* call(const Names& names, llvm::ArrayRef<Value*> operands) const {
    return b_.CreateIntrinsic(sums_->getType(), sized(names), operands);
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

}  // namespace

/// Empty unless the processor has instructions for the node.
std::optional<ir::DotProduct> Emitter::native_dot(const ir::Binary& node) const {
  std::optional<ir::DotProduct> dot = ir::as_dot_product(node);
  if (!dot || node.type.lanes < 4) return {};
  const DotInstructions& available = abilities_.dots;
  const bool is_mixed = dot->a[0].type().is_signed() != dot->b[0].type().is_signed();
  const bool is_apart = are_apart(dot->a) || are_apart(dot->b);
  bool suits = available.pairs && !is_apart && !dot->saturates;
  if (dot->is_of_bytes()) {
    // Without such an instruction, NEON gains nothing by interleaving.
    suits = dot->saturates ? available.saturated_pairs && is_mixed
                           : available.pairs || available.like_bytes || !is_apart;
  }
  return suits ? dot : std::nullopt;
}

bool Emitter::sums_interleaved(const ir::Allocate& node) const {
  return ir::any_stmt(node.body(), [&](const Stmt& stmt) {
    const auto* store = as<ir::Store>(stmt);
    if (store == nullptr || store->buffer != node.buffer) return false;
    const auto* sum = as<ir::Binary>(store->value());
    const std::optional<ir::DotProduct> dot = sum != nullptr ? native_dot(*sum) : std::nullopt;
    return dot && (are_apart(dot->a) || are_apart(dot->b));
  });
}

Value* Emitter::interleaved(Value* sums, Direction direction) {
  if (!sums->getType()->isVectorTy() || lanes_of(sums) <= kSegmentBytes) return sums;
  const int lanes = lanes_of(sums);
  llvm::SmallVector<int> picks(lanes);
  for (int lane = 0; lane < lanes; ++lane) {
    const int place = lane % kSegmentBytes / 4 * (lanes / 4) + lane / kSegmentBytes * 4 + lane % 4;
    picks[direction == Direction::kInto ? place : lane] =
        direction == Direction::kInto ? lane : place;
  }
  return b_.CreateShuffleVector(sums, picks);
}

/// For factors that are not apart.
Value* Emitter::words_of(const std::vector<Expr>& factors) {
  const auto count = static_cast<int>(factors.size());
  const DataType type = factors[0].type();
  const Expr together = ir::adjacent_factors(factors);
  Value* all = nullptr;
  if (together.defined() && storage_of(*as<ir::Load>(together)->buffer).address != nullptr) {
    all = emit(together);
  } else {
    llvm::SmallVector<Value*> each;
    for (const Expr& factor : factors) each.push_back(emit(factor));
    all = b_.CreateShuffleVector(llvm::concatenateVectors(b_, each),
                                 llvm::createInterleaveMask(padded_lanes(type.lanes), count));
  }
  all = b_.CreateIntCast(all, all->getType()->getWithNewBitWidth(32 / count), type.is_signed());
  if (lanes_of(all) > count) return in_units(b_, 32, all);
  return arithmetic_.splat(b_.CreateBitCast(all, b_.getInt32Ty()), type.lanes);
}

/// Null unless the node is a dot product that the processor has instructions for.
Value* Emitter::dot_product(const ir::Binary& node) {
  const std::optional<ir::DotProduct> dot = native_dot(node);
  if (!dot) return nullptr;
  const bool interleaves = are_apart(dot->a) || are_apart(dot->b);
  const auto in_order = [&](Value* lanes) {
    return interleaves ? interleaved(lanes, Direction::kInto) : lanes;
  };
  const auto gather_words = [&](const std::vector<Expr>& each) {
    if (!are_apart(each)) return Words{in_order(words_of(each)), each[0].type().is_signed()};
    return Words{interleave_bytes(b_, {emit(each[0]), emit(each[1]), emit(each[2]), emit(each[3])}),
                 each[0].type().is_signed()};
  };
  Value* sums = dot->addend.defined()
                    ? in_order(emit(dot->addend))
                    : llvm::Constant::getNullValue(arithmetic_.register_type(node.type));
  Words x = gather_words(dot->a);
  Words y = gather_words(dot->b);
  if (x.is_signed) std::swap(x, y);

  const int step = std::min(lanes_of(sums), abilities_.dots.vector_bytes / 4);
  llvm::SmallVector<Value*> registers;
  for (int start = 0; start < lanes_of(sums); start += step) {
    const auto part = [&](Value* whole) {
      return b_.CreateShuffleVector(whole, llvm::createSequentialMask(start, step, 0));
    };
    const RegisterDot one(b_, abilities_.dots, part(sums));
    const Words first{part(x.value), x.is_signed};
    const Words second{part(y.value), y.is_signed};
    registers.push_back(dot->saturates       ? one.of_saturated_pairs(first.value, second.value)
                        : dot->is_of_bytes() ? one.of_bytes(first, second)
                                             : one.of_pairs(first.value, second.value));
  }
  Value* all = registers.size() == 1 ? registers[0] : llvm::concatenateVectors(b_, registers);
  return interleaves ? interleaved(all, Direction::kOutOf) : all;
}

}  // namespace tulle::codegen

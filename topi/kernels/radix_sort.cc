#include "radix_sort.h"

#include "flat.h"
#include "prefix.h"

namespace tulle::topi {
namespace {

constexpr int kDigitBits = 4;
constexpr int kDigits = 1 << kDigitBits;
// What one thread works through in order. There are then half as many counts as keys.
constexpr int kChunk = 32;

/// Calls `body(chunk, each)` in parallel, where `each(visit)` loops over the chunk's positions.
template <typename Body>
void for_each_chunk(StmtBuilder& builder, const Expr& count, const Body& body) {
  builder.loop("chunk", 0, ceil_div(count, kChunk), LoopKind::kParallel, [&](const Expr& chunk) {
    body(chunk, [&](const std::function<void(const Expr&)>& visit) {
      builder.loop("at", chunk * kChunk, min((chunk + 1) * kChunk, count), LoopKind::kSerial,
                   visit);
    });
  });
}

}  // namespace

SortedKeys radix_sort(StmtBuilder& builder, const Expr& count, const Expr& largest,
                      const std::function<Expr(const Expr&)>& key_of) {
  const DataType type = index_type_for({count, largest});
  // Each pass moves them from one row to the other.
  const Tensor keys = builder.allocate({2, count}, type, "keys");
  const Tensor origins = builder.allocate({2, count}, type, "origins");
  builder.loop("position", 0, count, LoopKind::kParallel, [&](const Expr& position) {
    builder.store(keys, {0, position}, key_of(position));
    builder.store(origins, {0, position}, position);
  });

  const Expr chunks = ceil_div(count, kChunk);
  const Tensor places = builder.allocate({kDigits * chunks}, type, "places");
  const Expr passes = builder.let("passes", digit_count(largest, kDigitBits));
  builder.loop("pass", 0, passes, LoopKind::kSerial, [&](const Expr& pass) {
    const Expr from = pass % 2;
    // By digit and then by chunk, so that summing the counts in order gives stable places.
    const auto bin = [&](const Expr& chunk, const Expr& at) {
      const Expr digit = (keys(from, at) >> cast(type, pass * kDigitBits)) & (kDigits - 1);
      return builder.let("bin", to_index(digit) * chunks + chunk);
    };
    for_each_chunk(builder, count, [&](const Expr& chunk, const auto& each) {
      builder.loop("digit", 0, kDigits, LoopKind::kSerial,
                   [&](const Expr& digit) { builder.store(places, {digit * chunks + chunk}, 0); });
      each([&](const Expr& at) {
        const Expr mine = bin(chunk, at);
        builder.store(places, {mine}, places(mine) + 1);
      });
    });
    exclusive_sum(builder, places, Target::Kind::kCuda);
    for_each_chunk(builder, count, [&](const Expr& chunk, const auto& each) {
      each([&](const Expr& at) {
        const Expr mine = bin(chunk, at);
        const Expr place = builder.let("place", to_index(places(mine)));
        builder.store(places, {mine}, place + 1);
        builder.store(keys, {1 - from, place}, keys(from, at));
        builder.store(origins, {1 - from, place}, origins(from, at));
      });
    });
  });
  return {[=](const Expr& place) { return to_index(keys(passes % 2, place)); },
          [=](const Expr& place) { return to_index(origins(passes % 2, place)); }};
}

}  // namespace tulle::topi

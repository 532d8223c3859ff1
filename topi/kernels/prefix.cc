#include "prefix.h"

#include "flat.h"

namespace tulle::topi {
namespace {

using State = Prefix::State;
using Subscripts = Prefix::Subscripts;

struct Grain {
  /// The most lines that one task scans side by side, in vectors.
  int64_t tile;
  /// So many tasks occupy the device without chunks.
  int64_t tasks;
  /// The elements of a chunk, over all its lines.
  int64_t chunk;
  /// How often totals are cut into chunks again.
  int levels;
};

// A tile's states stay in the first-level cache, and a chunk is worth waking a thread for.
constexpr Grain kCpuGrain{1024, 16, 1 << 16, 1};
// Adjacent threads take adjacent lines. The one thread at the top has a total per 32,768 elements.
constexpr Grain kGpuGrain{1, 1 << 16, 32, 3};
// Fewer lines than this are not worth a vector.
constexpr int64_t kLeastTile = 4;
// The elements of one line that are converted together, and stay in the first-level cache.
constexpr int64_t kBatch = 512;

template <typename List>
List with(List list, int position, const Expr& value) {
  list[position] = value;
  return list;
}

State load(const std::vector<Tensor>& arrays, const Subscripts& at) {
  State state;
  for (const Tensor& array : arrays) state.push_back(array(at));
  return state;
}

/// A task is one chunk of one tile of lines. It is named by subscripts that count those.
class Scanner {
 public:
  Scanner(StmtBuilder& builder, const Prefix& prefix, const Grain& grain)
      : builder_(builder), prefix_(prefix), grain_(grain), axis_(prefix.axis) {
    const Expr& width = prefix.shape.back();
    tiled_ = grain.tile > 1 && axis_ + 1 < static_cast<int>(prefix.shape.size()) &&
             typical_value(width).value_or(kLeastTile) >= kLeastTile;
    tiles_ = with(prefix.shape, axis_, 1);
    if (tiled_) tiles_.back() = ceil_div(width, grain.tile);
  }

  void run() {
    Expr tasks = 1;
    for (const Expr& count : tiles_) tasks = tasks * count;
    const Expr lines = tiled_ ? max(min(prefix_.shape.back(), grain_.tile), 1) : Expr(1);
    const Expr chunk = select(tasks < grain_.tasks, grain_.chunk / lines, max(length(), 1));
    if (grain_.levels > 0 && typical_value(ceil_div(length(), chunk)).value_or(2) > 1)
      return in_chunks(constant_value(chunk) ? chunk : builder_.let("chunk", chunk));
    builder_.when(length() > 0, [&] {
      for_each_element(builder_, tiles_, [&](const Subscripts& task) { whole_lines(task); });
    });
  }

 private:
  /// Takes an element, and the state of its line.
  using Visit = std::function<void(const Subscripts&, const State&)>;

  const Expr& length() const { return prefix_.shape[axis_]; }

  void whole_lines(const Subscripts& task) { walk(task, 0, length(), {}, prefix_.emit, {}); }

  void in_chunks(const Expr& chunk) {
    const Expr chunks = ceil_div(length(), chunk);
    // Nothing starts from the total of the last chunk.
    const Expr cuts = max(chunks - 1, 0);
    const std::vector<Tensor> totals = allocate(with(prefix_.shape, axis_, cuts), "totals");
    const Tensor spoilt = prefix_.agree ? builder_.allocate(with(tiles_, axis_, min(cuts, 1)),
                                                            DataType::signed_int(32), "spoilt")
                                        : Tensor();
    const auto walk_chunk = [&](const Subscripts& task, const std::vector<Tensor>& before,
                                const Visit& each, const Visit& last) {
      const Expr begin = task[axis_] * chunk;
      walk(task, begin, min(begin + chunk, length()), before, each, last);
    };

    for_each_element(builder_, with(tiles_, axis_, cuts), [&](const Subscripts& task) {
      if (prefix_.agree) builder_.when(task[axis_] == 0, [&] { builder_.store(spoilt, task, 0); });
      walk_chunk(task, {}, {}, [&](const Subscripts& at, const State& total) {
        store(totals, with(at, axis_, task[axis_]), total);
      });
    });
    scan_in_place(totals);
    for_each_element(builder_, with(tiles_, axis_, chunks), [&](const Subscripts& task) {
      const Visit compare = [&](const Subscripts& at, const State& total) {
        const State other = load(totals, with(at, axis_, task[axis_]));
        builder_.when(task[axis_] < cuts, [&] {
          builder_.when(!prefix_.agree(total, other, prefix_.element(at)),
                        [&] { builder_.store(spoilt, with(task, axis_, 0), 1); });
        });
      };
      walk_chunk(task, totals, prefix_.emit, prefix_.agree ? compare : Visit());
    });
    if (!prefix_.agree) return;
    for_each_element(builder_, spoilt.shape(), [&](const Subscripts& task) {
      builder_.when(spoilt(task) != 0, [&] { whole_lines(task); });
    });
  }

  void scan_in_place(const std::vector<Tensor>& arrays) {
    const Prefix prefix{
        arrays[0].shape(), axis_, [&](const Subscripts& at) { return load(arrays, at); },
        prefix_.combine,
        [&](const Subscripts& at, const State& total) { store(arrays, at, total); }};
    Grain grain = grain_;
    --grain.levels;
    Scanner(builder_, prefix, grain).run();
  }

  /// Combines the elements from `begin` to `end`, of which there are some, on top of the previous
  /// chunk's entry in `before`. All of `before`, `each` and `last` may be empty.
  void walk(const Subscripts& task, const Expr& begin, const Expr& end,
            const std::vector<Tensor>& before, const Visit& each, const Visit& last) {
    const std::vector<Tensor> state = allocate({tiled_ ? grain_.tile : 1}, "state");
    across(task, begin, [&](const Subscripts& at, const Expr& line) {
      store(state, {line}, prefix_.element(at));
      if (!before.empty()) {
        builder_.when(task[axis_] > 0, [&] {
          const State carried = load(before, with(at, axis_, task[axis_] - 1));
          store(state, {line}, prefix_.combine(carried, load(state, {line})));
        });
      }
      if (each) each(at, load(state, {line}));
    });
    if (prefix_.converts && grain_.tile > 1 && axis_ + 1 == static_cast<int>(task.size()) &&
        typical_value(length()).value_or(kBatch) >= kBatch / 8) {
      walk_in_batches(task, begin + 1, end, state, each);
    } else {
      builder_.loop("at", begin + 1, end, LoopKind::kSerial, [&](const Expr& position) {
        across(task, position, [&](const Subscripts& at, const Expr& line) {
          store(state, {line}, prefix_.combine(load(state, {line}), prefix_.element(at)));
          if (each) each(at, load(state, {line}));
        });
      });
    }
    if (!last) return;
    across(task, end - 1,
           [&](const Subscripts& at, const Expr& line) { last(at, load(state, {line})); });
  }

  /// Goes on along one line, whose elements are read and emitted in vectors.
  void walk_in_batches(const Subscripts& task, const Expr& begin, const Expr& end,
                       const std::vector<Tensor>& state, const Visit& each) {
    const std::vector<Tensor> batch = allocate({kBatch}, "batch");
    builder_.loop("batch", 0, ceil_div(end - begin, kBatch), LoopKind::kSerial, [&](const Expr& b) {
      const Expr first = begin + b * kBatch;
      const Expr count = min(end - first, kBatch);
      builder_.loop("at", 0, count, LoopKind::kVectorized, [&](const Expr& k) {
        store(batch, {k}, prefix_.element(with(task, axis_, first + k)));
      });
      builder_.loop("at", 0, count, LoopKind::kSerial, [&](const Expr& k) {
        store(state, {0}, prefix_.combine(load(state, {0}), load(batch, {k})));
        if (each) store(batch, {k}, load(state, {0}));
      });
      if (!each) return;
      builder_.loop("at", 0, count, LoopKind::kVectorized,
                    [&](const Expr& k) { each(with(task, axis_, first + k), load(batch, {k})); });
    });
  }

  /// Calls `body` with the element at `position` of each of the task's lines, and the line's
  /// number.
  void across(const Subscripts& task, const Expr& position,
              const std::function<void(const Subscripts&, const Expr&)>& body) {
    Subscripts at = with(task, axis_, position);
    if (!tiled_) return body(at, 0);
    const Expr& width = prefix_.shape.back();
    const bool one_tile = provably_equal(tiles_.back(), 1);
    const Expr first = one_tile ? Expr(0) : task.back() * grain_.tile;
    builder_.loop("line", 0, min(width - first, grain_.tile), LoopKind::kVectorized,
                  [&](const Expr& line) {
                    at.back() = first + line;
                    body(at, line);
                  });
  }

  /// An array for each part of a state.
  std::vector<Tensor> allocate(const Shape& shape, const std::string& name) {
    std::vector<Tensor> arrays;
    for (const Expr& part : prefix_.element(Subscripts(prefix_.shape.size(), var("any"))))
      arrays.push_back(builder_.allocate(shape, part.type(), name));
    return arrays;
  }

  /// Works out every part before it stores one, since they may read `arrays`.
  void store(const std::vector<Tensor>& arrays, const Subscripts& at, State state) {
    for (Expr& part : state) part = builder_.let("part", part);
    for (size_t i = 0; i < arrays.size(); ++i) builder_.store(arrays[i], at, state[i]);
  }

  StmtBuilder& builder_;
  const Prefix& prefix_;
  Grain grain_;
  int axis_;
  bool tiled_ = false;
  /// The tasks, if lines are whole.
  Shape tiles_;
};

}  // namespace

void scan_lines(StmtBuilder& builder, const Prefix& prefix, Target::Kind device) {
  Scanner(builder, prefix, device == Target::Kind::kCuda ? kGpuGrain : kCpuGrain).run();
}

void exclusive_sum(StmtBuilder& builder, const Tensor& counts, Target::Kind device) {
  const Prefix prefix{counts.shape(), 0, [&](const Subscripts& at) { return State{counts(at)}; },
                      [](const State& a, const State& b) { return State{a[0] + b[0]}; },
                      [&](const Subscripts& at, const State& total) {
                        builder.store(counts, at, total[0] - counts(at));
                      }};
  scan_lines(builder, prefix, device);
}

}  // namespace tulle::topi

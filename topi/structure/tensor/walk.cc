#include "structure/tensor/walk.h"

#include <algorithm>

#include "kernels/arrays.h"
#include "kernels/fibers.h"
#include "kernels/new_pattern.h"
#include "shapes.h"
#include "tulle/base/error.h"
#include "tulle/runtime/threads.h"

namespace tulle::topi::tensor {
namespace {

using runtime::NDArray;

// In steps: what is worth a task.
constexpr double kLeastTask = 1 << 14;

/// A walker as the kernel knows it.
struct Member {
  std::vector<int> loops;
  std::vector<int> are_dense;
  bool has_values;
};

auto fields(const Member& member) {
  const auto& [loops, are_dense, has_values] = member;
  return std::tie(loops, are_dense, has_values);
}

struct Nest {
  std::vector<Member> members;
  /// The member whose first level the first loop runs through.
  int leader;
  /// For each loop, the member whose fiber a table looks up, or -1.
  std::vector<int> tabled;
  /// As for reduce_terms. A target of -1 lists the terms.
  int target;
  int depth;
  Arithmetic arithmetic;
};

auto fields(const Nest& nest) {
  const auto& [members, leader, tabled, target, depth, arithmetic] = nest;
  return std::tie(members, leader, tabled, target, depth, arithmetic);
}

std::string name_of(const char* what, size_t member, size_t level = 0) {
  return concat(what, member, "_", level);
}

class NestWriter {
 public:
  NestWriter(const Frame& frame, const Nest& nest) : k_(frame), b_(frame.builder), nest_(nest) {}

  void write() {
    const auto prepare = [&] {
      for (const int member : nest_.tabled)
        tables_.push_back(
            member < 0 ? Tensor() : new_table(k_, indices_of(member, 1), length(tables_.size())));
    };
    k_.for_each_in_tasks(k_.size("count"), k_.size("tasks"), prepare,
                         [&](const Expr& at) { start(at); });
  }

 private:
  /// What the enclosing loops have found.
  struct Point {
    std::vector<Expr> coordinates;
    /// For each member, and each of its levels so far.
    std::vector<std::vector<Expr>> positions;
    std::vector<Expr> values;
  };

  Expr length(size_t loop) const { return k_.size(concat("length", loop)); }
  const Tensor& indices_of(size_t member, size_t level) const {
    return k_[name_of("indices", member, level)];
  }

  static Expr position_of(const Point& point, size_t member) {
    return point.positions[member].empty() ? 0 : point.positions[member].back();
  }

  /// Whether the next loop goes through a level of the member.
  bool is_next(const Point& point, size_t member) const {
    const std::vector<int>& loops = nest_.members[member].loops;
    const size_t level = point.positions[member].size();
    return level < loops.size() && loops[level] == static_cast<int>(point.coordinates.size());
  }

  Fiber fiber_of(const Point& point, size_t member) const {
    const size_t level = point.positions[member].size();
    const Tensor& indptr = k_[name_of("indptr", member, level)];
    const Expr parent = position_of(point, member);
    return {indices_of(member, level), b_.let("begin", to_index(indptr(parent))),
            b_.let("end", to_index(indptr(parent + 1)))};
  }

  /// The members with a compressed level in the next loop, but for `skipped`, and their fibers.
  std::pair<std::vector<size_t>, std::vector<Fiber>> fibers(const Point& point, int skipped) const {
    std::vector<size_t> members;
    std::vector<Fiber> all;
    for (size_t member = 0; member < nest_.members.size(); ++member) {
      const size_t level = point.positions[member].size();
      if (!is_next(point, member) || nest_.members[member].are_dense[level] != 0 ||
          static_cast<int>(member) == skipped) {
        continue;
      }
      members.push_back(member);
      all.push_back(fiber_of(point, member));
    }
    return {members, all};
  }

  /// The point within the next loop, where the compressed `members` are at `positions`.
  Point entered(Point point, const Expr& coordinate, const std::vector<size_t>& members,
                const std::vector<Expr>& positions) const {
    const size_t loop = point.coordinates.size();
    for (size_t member = 0; member < nest_.members.size(); ++member) {
      if (!is_next(point, member)) continue;
      const auto own = std::find(members.begin(), members.end(), member);
      const Expr at = own != members.end()
                          ? positions[own - members.begin()]
                          : b_.let("at", position_of(point, member) * length(loop) + coordinate);
      point.positions[member].push_back(at);
      const bool is_entry = point.positions[member].size() == nest_.members[member].loops.size();
      if (is_entry && k_.has(name_of("values", member)))
        point.values[member] = b_.let("value", k_[name_of("values", member)](at));
    }
    point.coordinates.push_back(coordinate);
    return point;
  }

  /// One turn of the first loop. The others are searched for the leader's coordinate.
  void start(const Expr& turn) {
    const size_t count = nest_.members.size();
    const Point root{{}, std::vector<std::vector<Expr>>(count), std::vector<Expr>(count)};
    const bool is_dense = nest_.members[nest_.leader].are_dense[0] != 0;
    const Expr coordinate =
        is_dense ? turn : b_.let("coordinate", to_index(indices_of(nest_.leader, 0)(turn)));
    auto [members, others] = fibers(root, nest_.leader);
    std::vector<Expr> positions;
    Expr are_found = constant(DataType::boolean(), 1);
    for (const Fiber& fiber : others) {
      positions.push_back(first_from(b_, fiber, coordinate));
      are_found = are_found && holds(fiber, positions.back(), coordinate);
    }
    members.push_back(nest_.leader);
    positions.push_back(turn);
    const auto body = [&, &members = members] {
      b_.when(are_found, [&] {
        const Point point = entered(root, coordinate, members, positions);
        for (size_t loop = 0; loop < tables_.size(); ++loop) {
          if (tables_[loop].defined())
            note_in(k_, tables_[loop], fiber_of(point, nest_.tabled[loop]));
        }
        inside(point);
      });
    };
    if (nest_.target >= 0) return body();
    NewRow::write(k_, turn, [&](const NewRow& out) {
      out_ = &out;
      body();
      out_ = nullptr;
    });
  }

  /// All that happens at a point. The loops below the target's last level reduce in a register.
  void inside(const Point& point) {
    const auto target = static_cast<size_t>(nest_.target);
    if (nest_.target < 0 || is_reached_ ||
        static_cast<int>(point.positions[target].size()) < nest_.depth) {
      return next_loop(point);
    }
    const Arithmetic& arithmetic = nest_.arithmetic;
    is_reached_.emplace(b_, "is_reached", DataType::boolean(), 0);
    if (k_.has("totals")) {
      const DataType type =
          arithmetic.is_ordinary() ? total_type(arithmetic.type) : arithmetic.type;
      total_.emplace(b_, "total", type, arithmetic.zero());
    }
    next_loop(point);
    const Expr at = position_of(point, target);
    b_.when(is_reached_->get(), [&] {
      b_.store(k_["are_reached"], {at}, 1);
      if (total_) b_.store(k_["totals"], {at}, arithmetic.add(k_["totals"](at), total_->get()));
    });
    is_reached_.reset();
    total_.reset();
  }

  void next_loop(const Point& point) {
    const size_t loop = point.coordinates.size();
    if (loop == nest_.tabled.size()) return take_term(point);
    auto [members, all] = fibers(point, -1);
    if (out_ != nullptr && out_->is_counting() && loop + 1 == nest_.tabled.size() && all.size() < 2)
      return out_->skip(all.empty() ? length(loop) : all[0].end - all[0].begin);
    if (all.empty())
      return k_.serial(0, length(loop),
                       [&](const Expr& at) { inside(entered(point, at, {}, {})); });
    const bool has_table = loop < tables_.size() && tables_[loop].defined();
    if (has_table && static_cast<int>(members[0]) != nest_.tabled[loop]) {
      std::swap(members[0], members[1]);
      std::swap(all[0], all[1]);
    }
    const Tensor& indices = all.back().indices;
    for_each_common(
        k_, all, has_table ? tables_[loop] : Tensor(),
        [&, &members = members](const std::vector<Expr>& at) {
          if (at.size() == 1) prefetch_named_fibers(point, indices, at[0]);
          inside(entered(point, b_.let("coordinate", to_index(indices(at.back()))), members, at));
        });
  }

  /// Those of the members whose first level is dense, and is subscripted by `indices`.
  void prefetch_named_fibers(const Point& point, const Tensor& indices, const Expr& at) const {
    for (size_t member = 0; member < nest_.members.size(); ++member) {
      const std::vector<int>& are_dense = nest_.members[member].are_dense;
      if (is_next(point, member) && point.positions[member].empty() && are_dense.size() > 1 &&
          are_dense[0] != 0 && are_dense[1] == 0) {
        k_.prefetch_rows(indices, at, k_[name_of("indptr", member, 1)], {indices_of(member, 1)});
      }
    }
  }

  void take_term(const Point& point) {
    if (out_ != nullptr) {
      return out_->append(0, [&] {
        std::vector<Expr> numbers = point.coordinates;
        for (size_t member = 0; member < nest_.members.size(); ++member) {
          if (nest_.members[member].has_values) numbers.push_back(position_of(point, member));
        }
        return numbers;
      });
    }
    Expr term;
    for (const Expr& value : point.values) {
      if (value.defined())
        term = term.defined() ? b_.let("term", nest_.arithmetic.multiply(term, value)) : value;
    }
    if (is_reached_) is_reached_->set(1);
    if (total_) total_->set(nest_.arithmetic.add(total_->get(), term));
  }

  const Frame& k_;
  StmtBuilder& b_;
  const Nest& nest_;
  std::vector<Tensor> tables_;
  const NewRow* out_ = nullptr;
  std::optional<Cell> is_reached_;
  std::optional<Cell> total_;
};

void write_nest(const Frame& frame, const Nest& nest) {
  if (frame.has("are_reached")) {
    frame.for_each_element(frame["are_reached"], [&](const std::vector<Expr>& at) {
      frame.builder.store(frame["are_reached"], at, 0);
      if (frame.has("totals")) frame.builder.store(frame["totals"], at, nest.arithmetic.zero());
    });
  }
  NestWriter(frame, nest).write();
}

/// A walk with its arrays, before it is told what to do with the terms.
struct Launch {
  explicit Launch(const Walk& walk)
      : model(walk.walkers[0].tensor->last), target(unchecked_target(model.target())) {
    runtime::Shape lengths;
    for (size_t member = 0; member < walk.walkers.size(); ++member) {
      const auto& [tensor, loops, has_values] = walk.walkers[member];
      Member& own = nest.members.emplace_back(Member{loops, {}, has_values});
      lengths.resize(std::max<size_t>(lengths.size(), loops.back() + 1));
      for (size_t level = 0; level < loops.size(); ++level) {
        const auto& [length, pattern] = tensor->tree->levels()[level];
        lengths[loops[level]] = length;
        own.are_dense.push_back(pattern ? 0 : 1);
        if (!pattern) continue;
        const sparse::Pattern placed = tensor->tree->placed(level);
        kernel.read(name_of("indptr", member, level), placed.indptr);
        kernel.read(name_of("indices", member, level), placed.indices);
      }
      const int64_t turns = sparse::position_count(tensor->tree->levels(), 1);
      if (loops[0] == 0 && turns < count) std::tie(count, nest.leader) = std::pair(turns, member);
    }
    const auto tasks = static_cast<int64_t>(
        std::clamp<double>(walk.steps / kLeastTask, 1, 2.0 * runtime::get_num_threads()));
    kernel.size("count", count).size("tasks", tasks);
    for (int loop = 0; loop < static_cast<int>(lengths.size()); ++loop) {
      kernel.size(concat("length", loop), lengths[loop]);
      const bool pays =
          static_cast<double>(tasks) * static_cast<double>(lengths[loop]) <= 8 * walk.steps;
      nest.tabled.push_back(loop > 1 && pays && !target.is_cuda() ? steady_member(loop) : -1);
    }
  }

  /// Of just two fibers in a loop, one that changes only with the first loop; or -1.
  int steady_member(int loop) const {
    int fibers = 0;
    int steady = -1;
    for (int member = 0; member < static_cast<int>(nest.members.size()); ++member) {
      const auto& [loops, are_dense, has_values] = nest.members[member];
      const auto level = std::find(loops.begin(), loops.end(), loop);
      if (level == loops.end() || are_dense[level - loops.begin()] != 0) continue;
      ++fibers;
      if (loops[0] == 0 && level - loops.begin() == 1) steady = member;
    }
    return fibers == 2 ? steady : -1;
  }

  const SparseMatrix& model;
  const Target& target;
  Loops kernel;
  Nest nest{{}, 0, {}, -1, 0, {}};
  int64_t count = INT64_MAX;
};

NDArray on_host(const NDArray& array) { return moved(array, runtime::Device::cpu()); }

}  // namespace

Totals reduce_terms(const Walk& walk, size_t target, size_t depth, const Arithmetic& arithmetic) {
  Launch launch(walk);
  const int64_t count = sparse::position_count(walk.walkers[target].tensor->tree->levels(), depth);
  const auto made = [&](const char* name, DataType type) {
    NDArray array = NDArray::empty({count}, type, launch.model.device());
    launch.kernel.write(name, array);
    return array;
  };
  Totals totals{made("are_reached", DataType::boolean()), {}};
  for (size_t member = 0; member < walk.walkers.size(); ++member) {
    if (!walk.walkers[member].has_values) continue;
    launch.kernel.read(name_of("values", member), walk.walkers[member].tensor->last.placed_data());
    if (!totals.values) totals.values = made("totals", arithmetic.type);
    launch.nest.arithmetic = arithmetic;
  }
  launch.nest.target = static_cast<int>(target);
  launch.nest.depth = static_cast<int>(depth);
  launch.kernel.run(launch.target, "einsum_walk", write_nest, launch.nest);
  if (totals.values) totals.values = on_host(*totals.values);
  return {on_host(totals.are_reached), totals.values};
}

Terms list_terms(const Walk& walk) {
  const Launch launch(walk);
  const size_t loops = launch.nest.tabled.size();
  const size_t arrays = loops + std::count_if(walk.walkers.begin(), walk.walkers.end(),
                                              [](const Walker& x) { return x.has_values; });
  NewPattern listed("einsum", launch.target, launch.model.device(), launch.count, 1);
  listed.count(launch.kernel, write_nest, launch.nest);
  // Sorting the terms, and the patterns that are made of them, take twice as much again.
  listed.allocate(std::vector(arrays, kInt64), {},
                  2 * static_cast<int64_t>(arrays) * kInt64.bytes());
  listed.fill(launch.kernel, write_nest, launch.nest);
  Terms terms;
  for (size_t array = 0; array < arrays; ++array)
    (array < loops ? terms.coordinates : terms.entries).push_back(on_host(listed.values(array)));
  return terms;
}

}  // namespace tulle::topi::tensor

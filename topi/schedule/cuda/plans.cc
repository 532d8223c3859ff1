// Which kernel a GPU gets for a matrix. docs/internals/gpu-kernels.md gives the rules.
#include <algorithm>
#include <cmath>

#include "formats/bsr.h"
#include "schedule/cuda/kernel_shape.h"
#include "schedule/planner.h"
#include "schedule/powers_of_two.h"
#include "tulle/base/error.h"

namespace tulle::topi::cuda {
namespace {

constexpr double kLeastFill = 0.5;
// X·Wᵀ for up to this many rows of X reads X where it lies, a tile of its rows at a time.
constexpr int64_t kMaxSmallBatch = 16;
constexpr int64_t kBatchTile = 8;
constexpr int64_t kLeastStagedWidth = 32;
constexpr int64_t kMultiprocessors = 132;
constexpr int64_t kSegment = 256;
// Sorting costs a second pass over the result, which only long rows make small beside the first.
constexpr double kLeastSortedMean = 16;

int64_t nearest_power_of_two(double value, int64_t most) {
  return power_of_two_above(static_cast<int64_t>(std::ceil(value / std::sqrt(2.0))), 1, most);
}

double in_tenths(double value) { return std::round(value * 10) / 10; }

Plan with(Plan plan, const std::string& choice, int64_t value) {
  plan.choices[choice] = value;
  plan.reason = concat("The rule's kernel, but with ", choice, " = ", value, ".");
  return plan;
}

class Planner {
 public:
  Planner(const sparse::Pattern& pattern, const Job& job, const Target& target, bool prepare)
      : pattern_(pattern),
        job_(job),
        statistics_(sparse::row_statistics(pattern)),
        blocks_(prepare ? layouts::largest_filled_block(pattern, kLeastFill)
                        : layouts::BlockFill()),
        vector_lanes_(target.vector_lanes(sum_type(job.matrix_type, job.dense_type))),
        prepare_(prepare) {}

  Plan by_rule() const {
    if (job_.nest != Nest::kPlanned) return job_.nest == Nest::kVector ? vector() : adaptive();
    if (blocks_.fill > 0 && !has_giant_row()) return blocked();
    const Plan plan = by_rows(is_narrow());
    if (statistics_.longest > 2 * kSegment) {
      if (has_giant_row() || statistics_.deviation > statistics_.mean)
        return segmented(plan, "The rows are uneven");
      if (thread_blocks(plan) < kMultiprocessors)
        return segmented(plan, concat(pattern_.rows, " rows cannot occupy the GPU"));
    }
    // Blocks that all start at once have no order to gain from.
    const bool is_skewed = statistics_.deviation > statistics_.mean / 2 &&
                           statistics_.mean >= kLeastSortedMean &&
                           thread_blocks(plan) > kMultiprocessors;
    return prepare_ && is_skewed ? sorted(plan) : plan;
  }

  /// Plans that differ from `first` in one decision. Some may equal it.
  std::vector<Plan> neighbours(const Plan& first) const {
    const Plan plain = by_rows(is_narrow());
    std::vector<Plan> found{plain};
    if (blocks_.fill > 0) found.push_back(blocked());
    if (statistics_.longest > 2 * kSegment) found.push_back(segmented(plain, "Some rows are long"));
    const int64_t ways = first.choices.at("ways");
    if (ways > 1) found.push_back(with(first, "ways", ways / 2));
    if (ways < (is_narrow() ? Target::kWarpSize : most_wide_ways()))
      found.push_back(with(first, "ways", ways * 2));
    if (first.layout.format == "bsr") return found;
    if (!is_narrow()) found.push_back(with(first, "stage", 1 - first.choices.at("stage")));
    if (prepare_ && statistics_.deviation > statistics_.mean / 4) found.push_back(sorted(plain));
    if (job_.transposed && job_.widths.most <= kMaxSmallBatch) found.push_back(by_rows(false));
    if (const int64_t segment = first.choices.at("segment"); segment > 0) {
      found.push_back(with(first, "segment", segment / 2));
      found.push_back(with(first, "segment", segment * 2));
    }
    found.push_back(with(first, "unroll", 2));
    return found;
  }

 private:
  bool is_narrow() const {
    return job_.widths.most <= (job_.transposed ? kMaxSmallBatch : kMaxNarrowWidth);
  }

  /// Lanes that stage together cannot set a last, partial vector apart, and would load none whole.
  bool is_staged() const {
    const Widths& widths = job_.widths;
    const int64_t step = widths.least == widths.most ? widths.least : widths.step;
    return widths.least >= kLeastStagedWidth && step % vector_lanes_ == 0;
  }

  /// A transposed result needs several rows in a block, and 1,024 threads get too few registers.
  int64_t most_wide_ways() const { return job_.transposed ? kMaxWideWays / 2 : kMaxWideWays; }

  bool has_giant_row() const {
    return static_cast<double>(statistics_.longest) > std::max(1024.0, 32 * statistics_.mean);
  }

  /// The vectors across the result, for the widest operand but no more than a warp holds.
  int64_t lanes() const {
    return power_of_two_above((job_.widths.most - 1) / vector_lanes_ + 1, 1, Target::kWarpSize);
  }

  int64_t thread_blocks(const Plan& plan) const {
    const int64_t threads = plan.choices.at("ways") * (is_narrow() ? 1 : least_vectors());
    return std::min(pattern_.rows, kThreadsToFill) * threads / kThreads;
  }

  int64_t least_vectors() const {
    return std::min((job_.widths.least - 1) / vector_lanes_ + 1, kThreadsToFill);
  }

  Plan lanes_per_row(double positions_per_row) const {
    const int64_t ways = nearest_power_of_two(positions_per_row, Target::kWarpSize);
    const int64_t columns = std::min(job_.widths.most, kBatchTile);
    return {{"csr", {}},
            {{"columns", columns}, {"ways", ways}, {"segment", 0}},
            job_.widths,
            ways == 1 ? "Each thread takes a row." : concat(ways, " lanes share each row.")};
  }

  Plan column_tiles(int64_t ways, bool staged) const {
    return {{"csr", {}},
            {{"columns", 0}, {"lanes", lanes()}, {"ways", ways}, {"stage", staged}, {"segment", 0}},
            job_.widths,
            concat(lanes(), " lanes lie across the columns",
                   ways > 1 ? concat(", and ", ways, " such groups share each row") : "", ".",
                   staged ? " Entries are staged in shared memory." : "")};
  }

  Plan by_rows(bool narrow) const {
    const int64_t ways =
        std::min(wide_ways(pattern_.rows, static_cast<int64_t>(statistics_.mean), least_vectors()),
                 most_wide_ways());
    Plan plan = narrow ? lanes_per_row(statistics_.mean) : column_tiles(ways, is_staged());
    plan.reason = concat("Rows have ", in_tenths(statistics_.mean), " entries on average, with a ",
                         "deviation of ", in_tenths(statistics_.deviation), ". ", plan.reason);
    return plan;
  }

  /// Several lanes, or groups of lanes, for each row of this length.
  Plan shared_rows(double mean) const {
    if (is_narrow()) return lanes_per_row(std::max(mean, 2.0));
    return column_tiles(nearest_power_of_two(std::max(mean / 8, 2.0), most_wide_ways()), false);
  }

  Plan vector() const {
    Plan plan = shared_rows(statistics_.mean);
    plan.reason = concat("The schedule 'vector' suits a mean row length of ",
                         in_tenths(statistics_.mean), ". ", plan.reason);
    return plan;
  }

  Plan adaptive() const {
    const Bins bins = count_bins(pattern_, 8, 4 * kSegment);
    Plan plan = shared_rows(bins.mean);
    plan.layout = bins.layout;
    plan.choices["segment"] = kSegment;
    plan.reason = concat(bins.reason, " Short rows share a warp. For the others: ", plan.reason,
                         " Giant rows are summed in segments of ", kSegment, ".");
    return plan;
  }

  Plan blocked() const {
    const double blocks_per_row =
        statistics_.mean / blocks_.fill / static_cast<double>(blocks_.width);
    Plan plan = is_narrow() ? lanes_per_row(blocks_per_row) : column_tiles(1, false);
    // A taller block would be dealt to several threads anyway.
    const int64_t height = std::min(blocks_.height, kMaxRowsPerThread);
    plan.layout = {"bsr", {{"height", height}, {"width", blocks_.width}}};
    plan.reason = concat("Blocks of ", blocks_.height, " by ", blocks_.width, " are about ",
                         std::lround(100 * blocks_.fill), "% full. ", plan.reason);
    return plan;
  }

  Plan segmented(Plan plan, const std::string& cause) const {
    plan.layout = {"segments", {}};
    plan.choices["segment"] = kSegment;
    plan.reason += concat(" ", cause, ": the longest, of ", statistics_.longest,
                          " entries, is summed in segments of ", kSegment, ".");
    return plan;
  }

  static Plan sorted(Plan plan) {
    plan.layout = {"sorted", {}};
    plan.reason += " Longer rows go first.";
    return plan;
  }

  const sparse::Pattern& pattern_;
  const Job& job_;
  sparse::RowStatistics statistics_;
  layouts::BlockFill blocks_;
  int64_t vector_lanes_;
  bool prepare_;
};

bool are_alike(const Plan& a, const Plan& b) {
  return a.layout.format == b.layout.format && a.choices == b.choices;
}

}  // namespace

std::vector<Plan> plans(const sparse::Pattern& pattern, const Job& job, const Target& target,
                        bool prepare, size_t count) {
  if (job.is_usual() && calls_cusparse(target, sum_type(job.matrix_type, job.dense_type)))
    return {{{"csr", {}}, {}, job.widths, "The target asks for cuSPARSE, which takes CSR."}};
  const Planner planner(pattern, job, target, prepare);
  std::vector<Plan> found{planner.by_rule()};
  if (count <= 1) return found;
  for (const Plan& plan : planner.neighbours(found[0])) {
    const auto is_alike = [&](const Plan& other) { return are_alike(plan, other); };
    if (found.size() < count && std::none_of(found.begin(), found.end(), is_alike))
      found.push_back(plan);
  }
  return found;
}

}  // namespace tulle::topi::cuda

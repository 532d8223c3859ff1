// The planner's rules for the llvm target. docs/internals/formats.md gives them in short.
#include <cmath>
#include <iomanip>

#include "formats/format.h"
#include "formats/sliced.h"
#include "schedule/planner.h"
#include "schedule/powers_of_two.h"
#include "tulle/base/error.h"

namespace tulle::topi::cpu {
namespace {

constexpr int64_t kWidestPanel = 1 << 16;

std::string rounded(double value) { return concat("", std::setprecision(3), value); }

class Planner {
 public:
  Planner(const sparse::Pattern& pattern, const Job& job, const Target& target)
      : pattern_(pattern),
        job_(job),
        target_(target),
        rows_(sparse::row_statistics(pattern)),
        lanes_(target.vector_lanes(sum_type(job.matrix_type, job.dense_type))),
        entries_(static_cast<double>(pattern.entries())),
        density_(rows_.mean / static_cast<double>(std::max<int64_t>(pattern.columns, 1))) {}

  std::vector<Plan> run(bool prepare, bool all) {
    if (job_.nest != Nest::kPlanned) return {job_.nest == Nest::kVector ? vector() : adaptive()};
    const bool inspects = prepare && suits_inspection();
    if (has_giant_row()) {
      plans_.push_back(segments());
    } else if (inspects && (job_.widths.is_vector() || takes_columns_singly())) {
      plans_.push_back(sliced());
    } else if (inspects && job_.extended) {
      plans_.push_back(csr(true));
      plans_[0].reason = "Extended sums leave no registers for rows that share their loads.";
    } else if (inspects && packs_whole()) {
      plans_.push_back(packed_csr());
    } else if (inspects && reuses_panels()) {
      plans_.push_back(suits_long_tiles() ? long_tiles() : panels(usual_height()));
    } else if (inspects && job_.transposed && fits_widest_panels()) {
      plans_.push_back(widest_panels());
    }
    if (plans_.empty()) plans_.push_back(csr(prepare));
    if (all) add_rivals(inspects);
    return plans_;
  }

 private:
  /// Whether the inspectors' arrays, some of which go by rows or columns, stay in proportion.
  bool suits_inspection() const {
    constexpr int64_t kFewestEntries = 256;
    return pattern_.entries() >= kFewestEntries &&
           pattern_.entries() <= layouts::kMaxSmallEntries / 2 &&
           pattern_.columns <= std::min(16 * pattern_.entries(), layouts::kMaxSmallEntries);
  }

  /// Tiles of the dense operand already share out the transposed product.
  bool has_giant_row() const {
    constexpr int64_t kGiant = 1 << 15;
    return !job_.transposed && rows_.longest >= kGiant && rows_.longest >= pattern_.entries() / 4;
  }

  /// Whether enough rows read each packed row to pay for the packing.
  bool reuses_panels() const {
    return density_ >= 0.008 && entries_ >= 8.0 * static_cast<double>(pattern_.columns);
  }

  /// Whether a packed tile is so far beyond the caches that a copy for each thread only wastes
  /// memory.
  bool shares_packing() const { return pattern_.columns * 128 > 8 * target_.l2_bytes; }

  /// Packing would pad a few long vectors to many times their size.
  bool takes_columns_singly() const {
    return job_.transposed && job_.widths.most <= 4 && shares_packing();
  }

  bool is_narrow() const { return job_.widths.most <= lanes_; }

  /// A short or narrow operand stays near the core without panels, and each row is stored as it is
  /// finished.
  bool packs_whole() const {
    if (job_.transposed) return false;
    return is_narrow() ? reuses_panels() && !shares_packing()
                       : density_ < 0.12 && pattern_.columns * 64 <= target_.l1_bytes;
  }

  /// The kernels for a few common widths have no tails.
  Widths kernel_widths() const {
    return job_.widths.least == job_.widths.most || job_.widths.step > 1 ? job_.widths : Widths();
  }

  Plan csr(bool prepare) const {
    Plan plan{{"csr"}, {}, kernel_widths()};
    if (job_.transposed && shares_packing()) plan.choices["shared"] = 1;
    if (!job_.widths.is_vector() && !job_.transposed) {
      plan.choices["pack"] = 0;
      if (job_.widths.most <= 2 * lanes_)
        plan.choices["vectors"] = job_.widths.most <= lanes_ ? 1 : 2;
      // Each sum takes twice the registers.
      if (job_.extended) plan.choices.emplace("vectors", target_.vector_registers / 4);
    }
    if (job_.extended && !job_.widths.is_vector()) plan.choices["ways"] = 1;
    if (job_.widths.is_vector())
      plan.choices["lanes"] = rows_.mean < 6 ? 1 : rows_.mean < 100 ? 4 : 8;
    plan.reason =
        !prepare ? "The matrix was made with prepare=False, so it stays as it is."
        : !suits_inspection()
            ? "With so few entries for its size, or so many, no other format pays."
            : concat("At a density of ", rounded(100 * density_), "%, and with ",
                     rounded(entries_ / static_cast<double>(pattern_.columns)),
                     " entries a column, a panel of the dense operand would not be reused.");
    return plan;
  }

  /// Lanes take turns at the entries of rows of this length. For a wider operand, each is a tile.
  Plan shared_rows(double mean) const {
    const int64_t ways = power_of_two_above(mean / 4, 2, job_.widths.is_vector() ? 2 * lanes_ : 4);
    Plan plan = csr(true);
    plan.choices.erase("lanes");
    plan.choices["ways"] = ways;
    if (plan.choices.count("pack") != 0) {
      plan.choices["vectors"] = is_narrow() ? 1 : (job_.extended ? 4 : 8) / ways;
    }
    return plan;
  }

  Plan vector() const {
    Plan plan = shared_rows(rows_.mean);
    plan.reason = concat("The schedule 'vector' gives ", plan.choices["ways"],
                         " lanes to each row, for a mean length of ", rounded(rows_.mean), ".");
    return plan;
  }

  Plan adaptive() const {
    const Bins bins = count_bins(pattern_, 8, 8192);
    Plan plan = shared_rows(bins.mean);
    plan.layout = bins.layout;
    plan.reason = concat(
        bins.reason, " A short row has one lane, and the others have ", plan.choices["ways"], ".",
        job_.transposed ? "" : " Giant rows are cut into segments that all threads share.");
    return plan;
  }

  Plan packed_csr() const {
    Plan plan = csr(true);
    // Packing also pads each row to whole vectors.
    const bool pays = job_.widths.most <= 2 * lanes_
                          ? plan.widths.least != plan.widths.most && reuses_panels()
                          : pattern_.entries() >= 64 * pattern_.columns;
    if (pays) plan.choices.erase("vectors");
    plan.choices["pack"] = pays ? 1 : 0;
    plan.reason = concat("A tile of the dense operand, with its ", pattern_.columns,
                         " rows, stays in cache ", pays ? "once packed." : "where it lies.");
    return plan;
  }

  Plan segments() const {
    Plan plan = csr(true);
    plan.layout.format = "segments";
    plan.reason = concat("One row has ", rows_.longest, " of the ", pattern_.entries(),
                         " entries, so it is cut into segments that all threads share.");
    return plan;
  }

  int64_t first_cache_elements() const {
    return power_of_two_above(0.6 * static_cast<double>(target_.l1_bytes) / job_.dense_type.bytes(),
                              1024, 1 << 16);
  }

  Plan sliced() const {
    // Two vectors of four doubles share a slot's overhead, and hide each other's latency.
    const int64_t lanes = std::clamp<int64_t>(lanes_, target_.vector_bytes < 32 ? 4 : 8, 16);
    // A diagonal of two vectors pays only if it is nearly full.
    const int64_t least_on_diagonal = lanes > lanes_ ? lanes * 3 / 4 : lanes * 3 / 8;
    // Diagonals need masked loads. 16-byte vectors lack them, and those of 32 for narrow elements.
    const bool masks_loads = target_.vector_bytes >= (job_.dense_type.bits < 32 ? 64 : 32);
    const double share =
        masks_loads ? layouts::estimate_diagonal_share(pattern_, lanes, lanes / 2) : 0;
    const bool diagonals = share >= 0.3;
    // Cutting rows at panels keeps the vector in the first cache, but pays only if pieces stay
    // long.
    const int64_t panel = first_cache_elements();
    const bool cuts =
        !diagonals && pattern_.columns > panel && density_ * static_cast<double>(panel) >= 3;
    // Enough rows to sort into even slices, and enough windows to share among threads.
    const double wanted =
        std::min((cuts ? 65536 : 32768) / rows_.mean, static_cast<double>(pattern_.rows) / 24);
    return {
        {"sliced",
         {{"lanes", lanes},
          {"window", power_of_two_above(wanted, 64, cuts ? 2048 : 1024)},
          {"panel", cuts ? panel : 0},
          {"diagonal", diagonals ? least_on_diagonal : 0}}},
        {},
        kernel_widths(),
        concat(job_.widths.is_vector() ? "One vector offers" : "A few long vectors offer",
               " nothing to reuse, so rows of similar length run side by side",
               diagonals ? concat(". About ", std::lround(100 * share),
                                  "% of the entries lie on long diagonals, which need no gather.")
                         : ".")};
  }

  /// Rows share a dense load only where they share a column.
  int64_t usual_height() const {
    if (is_narrow()) return 1;  // One sum a row would wait for each multiply-add.
    if (density_ >= 0.12 && target_.vector_registers >= 32) return 4;
    return density_ >= 0.07 ? 2 : 1;
  }

  /// The vectors of a tile: as many as the registers hold, unless fewer leave less padding.
  int64_t usual_vectors(int64_t height) const {
    const int64_t most = std::min<int64_t>(256 / target_.vector_bytes,
                                           (target_.vector_registers - 2) / (height + 1));
    if (job_.widths.most == INT64_MAX)
      return power_of_two_above(static_cast<double>(most + 1) / 2, 1, 16);
    const int64_t needed = (job_.widths.most + lanes_ - 1) / lanes_;
    const int64_t tiles = (needed + most - 1) / most;
    return (needed + tiles - 1) / tiles;
  }

  Plan panels(int64_t height, int64_t vectors = 0) const {
    if (vectors == 0) vectors = usual_vectors(height);
    const int64_t row_bytes = vectors * target_.vector_bytes;
    // A panel fits the first cache, unless its runs would then be too short.
    const double fitting = static_cast<double>(target_.l1_bytes) / static_cast<double>(row_bytes);
    const int64_t panel = power_of_two_above(std::max(0.75 * fitting, 16 / density_), 64, 1024);
    const bool repack = pattern_.rows <= 1024 && pattern_.columns > pattern_.rows;
    return {{"panels", {{"height", height}, {"panel", panel}}},
            {{"vectors", vectors},
             {"repack", repack ? 1 : 0},
             {"shared", !repack && shares_packing() ? 1 : 0},
             {"block", repack ? 1024 : 512}},
            {},
            panel_reason(height, panel)};
  }

  /// With 16 registers, rows that share loads have too few sums each to hide the latency of a
  /// multiply-add. That loses more than sharing gains, unless the matrix is quite dense.
  bool suits_long_tiles() const {
    return target_.vector_registers <= 16 && target_.vector_bytes == 32 &&
           job_.widths.step % (8 * lanes_) == 0 && density_ >= 0.018 && density_ < 0.25 &&
           pattern_.columns * 128 <= target_.l2_bytes;
  }

  Plan long_tiles() const {
    Plan plan = panels(1, 8);
    const int64_t panel = density_ >= 0.07 ? 128 : 256;
    plan.layout.parameters["panel"] = panel;
    plan.choices["repack"] = 0;
    plan.choices["block"] = 512;
    plan.reason = panel_reason(1, panel);
    return plan;
  }

  std::string panel_reason(int64_t height, int64_t panel) const {
    return concat("At a density of ", rounded(100 * density_), "%, many rows reuse a panel of ",
                  panel, " rows of the dense operand while it is in cache",
                  height > 1 ? concat(", and groups of ", height, " share their loads.") : ".");
  }

  /// Whether each row's offsets into such panels take no more room than its entries.
  bool fits_widest_panels() const {
    return static_cast<double>(pattern_.columns) <= kWidestPanel * std::max(rows_.mean / 4, 1.0) &&
           rows_.mean >= 1;
  }

  /// As fast as CSR, and with one tile for all widths, far quicker to compile.
  Plan widest_panels() const {
    return {{"panels", {{"height", 1}, {"panel", kWidestPanel}}},
            {{"vectors", is_narrow() ? 1 : 128 / target_.vector_bytes},
             {"shared", shares_packing() ? 1 : 0},
             {"block", 128}},
            {},
            concat("At a density of ", rounded(100 * density_),
                   "% no narrow panel would be reused, "
                   "but the dense operand must be packed to be transposed.")};
  }

  void add(const Plan& plan) {
    const auto is_same = [&](const Plan& other) {
      return other.layout.format == plan.layout.format &&
             other.layout.parameters == plan.layout.parameters && other.choices == plan.choices;
    };
    if (std::none_of(plans_.begin(), plans_.end(), is_same)) plans_.push_back(plan);
  }

  /// Adds `plan` with one of its layout's parameters, or else one of its choices, changed.
  void add(Plan plan, const char* name, int64_t value) {
    (plan.layout.parameters.count(name) != 0 ? plan.layout.parameters : plan.choices)[name] = value;
    add(plan);
  }

  void add_sliced_rivals() {
    const Plan usual = sliced();
    const Choices& given = usual.layout.parameters;
    add(usual);
    add(usual, "diagonal", given.at("diagonal") == 0 ? given.at("lanes") / 2 : 0);
    const bool cuts = given.at("panel") != 0;
    if (pattern_.columns > first_cache_elements())
      add(usual, "panel", cuts ? 0 : first_cache_elements());
    add(usual, "window", std::min<int64_t>(4 * given.at("window"), 4096));
    add(usual, "window", std::max<int64_t>(given.at("window") / 4, 32));
    if (given.at("diagonal") != 0) {
      add(usual, "diagonal", given.at("lanes") / 4);
      add(usual, "diagonal", given.at("lanes") * 5 / 8);
    }
  }

  void add_panel_rivals() {
    std::vector<Plan> usual;
    for (const int64_t height : {usual_height(), int64_t{4}, int64_t{2}, int64_t{1}}) {
      // Higher groups have more masks, whose runs would be mostly empty.
      if (height == 1 || density_ >= 0.01 * static_cast<double>(height))
        add(usual.emplace_back(panels(height)));
    }
    for (const Plan& plan : usual) {
      const int64_t panel = plan.layout.parameters.at("panel");
      const int64_t vectors = plan.choices.at("vectors");
      add(plan, "panel", 2 * panel);
      add(plan, "block", plan.choices.at("block") / 2);
      add(panels(plan.layout.parameters.at("height"), (vectors + 1) / 2));
      add(plan, "panel", panel / 2);
      add(plan, "repack", 1 - plan.choices.at("repack"));
    }
  }

  void add_rivals(bool inspects) {
    if (job_.widths.is_vector()) {
      if (inspects) add_sliced_rivals();
      for (const int64_t lanes : {1, 4, 8}) add(csr(inspects), "lanes", lanes);
    } else {
      add(csr(inspects));
      if (!job_.transposed && !shares_packing()) add(csr(inspects), "pack", 1);
      if (inspects && density_ >= 0.002) add_panel_rivals();
    }
  }

  const sparse::Pattern& pattern_;
  const Job& job_;
  const Target& target_;
  sparse::RowStatistics rows_;
  int64_t lanes_;
  double entries_;
  double density_;
  std::vector<Plan> plans_;
};

}  // namespace

std::vector<Plan> plans(const sparse::Pattern& pattern, const Job& job, const Target& target,
                        bool prepare, size_t count) {
  std::vector<Plan> found = Planner(pattern, job, target).run(prepare, count > 1);
  found.resize(std::min(found.size(), count));
  return found;
}

}  // namespace tulle::topi::cpu

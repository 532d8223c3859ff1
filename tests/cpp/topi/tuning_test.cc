// The search and its records, with plain loops of known speed in place of kernels.
#include "matrix/tuning.h"

#include <gtest/gtest.h>

#include <chrono>
#include <cmath>
#include <thread>

#include "matrix/tuning_record.h"
#include "matrix/tuning_search.h"
#include "tulle/base/error.h"

namespace tulle::topi::matrix {
namespace {

using runtime::NDArray;

constexpr int64_t kWidth = 3;
constexpr DataType kFloat = DataType::floating(32);

template <typename Element>
NDArray array_of(const std::vector<Element>& elements, DataType dtype) {
  NDArray array = NDArray::empty({static_cast<int64_t>(elements.size())}, dtype);
  std::copy(elements.begin(), elements.end(), array.data<Element>());
  return array;
}

/// A plan's format says how its product misbehaves, and its one parameter how long it takes.
Plan plan(const std::string& fault, int64_t milliseconds) {
  return {{fault, {{"ms", milliseconds}}}, {}, {}, ""};
}

class TuningTest : public testing::Test {
 protected:
  Trial trial() {
    return {pattern,
            [this] { return data; },
            job,
            target,
            runtime::Device::cpu(),
            true,
            kFloat,
            kWidth,
            true,
            [this](const Plan& plan) { return ready(plan); }};
  }

  Trial::Run ready(const Plan& plan) {
    const std::string fault = plan.layout.format;
    if (fault == "unbuildable") throw ScheduleError("no");
    most_layouts = std::max(most_layouts, layouts.use_count());
    ++prepared;
    const auto given = plan.layout.parameters.find("ms");
    const std::chrono::milliseconds time(given != plan.layout.parameters.end() ? given->second : 0);
    return [this, fault, time, layout = layouts](const NDArray& dense, const NDArray& out) {
      if (fault == "throws") throw OSError("no");
      std::this_thread::sleep_for(time);
      multiply(fault, dense.data<const float>(), out.data<float>());
    };
  }

  void multiply(const std::string& fault, const float* dense, float* out) const {
    const auto* indptr = pattern.indptr.data<const int32_t>();
    for (int64_t i = 0; i < pattern.rows * kWidth; ++i) {
      const int64_t row = i / kWidth;
      if (fault == "skips empty rows" && indptr[row] == indptr[row + 1]) continue;
      const int64_t column = fault == "repeats a column" ? 0 : i % kWidth;
      float sum = fault == "imprecise" && row == 2 ? 1e-3F : 0;
      for (int32_t p = indptr[row]; p < indptr[row + 1]; ++p) {
        sum += data.data<float>()[p] * dense[pattern.indices.data<int32_t>()[p] * kWidth + column];
      }
      out[i] = sum;
    }
  }

  sparse::Pattern pattern{3, 4, array_of<int32_t>({0, 2, 2, 5}, DataType::signed_int(32)),
                          array_of<int32_t>({0, 3, 0, 1, 2}, DataType::signed_int(32))};
  NDArray data = array_of<float>({1e8F, 0.1F, 0.3F, -0.7F, 1.1F}, kFloat);
  Job job{kFloat, kFloat, false, {2, 4, 1}};
  Target target = make_target("cuda -arch=sm_90");
  std::shared_ptr<int> layouts = std::make_shared<int>();
  int64_t most_layouts = 0;
  int prepared = 0;
};

TEST_F(TuningTest, AWrongOrFailingPlanNeverWinsHoweverFast) {
  const std::vector<Plan> plans = {plan("right", 3),     plan("unbuildable", 0),
                                   plan("throws", 0),    plan("skips empty rows", 0),
                                   plan("imprecise", 0), plan("repeats a column", 0)};
  const Outcome outcome = search(trial(), plans, {600, {}}).value();
  EXPECT_EQ(outcome.winner, 0);
  EXPECT_EQ(outcome.tried, 6);
  EXPECT_EQ(search(trial(), {plan("imprecise", 0), plan("right", 1)}, {600, {}}).value().winner, 1);
  EXPECT_FALSE(search(trial(), {plan("imprecise", 0), plan("throws", 0)}, {600, {}}));
}

TEST_F(TuningTest, TheFastestWinsAndTheLosersAreFreed) {
  const std::vector<Plan> plans = {plan("right", 10), plan("right", 40), plan("right", 0),
                                   plan("right", 10)};
  const Outcome outcome = search(trial(), plans, {600, {}}).value();
  EXPECT_EQ(outcome.winner, 2);
  EXPECT_GT(outcome.speedup, 2);
  EXPECT_EQ(most_layouts, 2);
  EXPECT_EQ(layouts.use_count(), 1);
}

TEST_F(TuningTest, ValuesThatAreNotFiniteDisqualifyNoPlan) {
  data.data<float>()[0] = INFINITY;
  data.data<float>()[3] = NAN;
  EXPECT_TRUE(search(trial(), {plan("right", 0)}, {600, {}}));
}

TEST_F(TuningTest, NoCandidateIsBegunAfterTheTimeIsUp) {
  EXPECT_FALSE(search(trial(), {plan("right", 20), plan("right", 0)}, {0.01, {}}));
  EXPECT_LE(prepared, 1);
}

TEST_F(TuningTest, AnInterruptedSearchLeavesNothing) {
  const TuningScope scope({600, [](const TuningProgress& progress) {
                             if (progress.tried == 1) throw ValueError("interrupted");
                           }});
  EXPECT_THROW(tuned_plan(trial()), ValueError);
  EXPECT_FALSE(may_have_records());
  EXPECT_EQ(layouts.use_count(), 1);
}

TEST_F(TuningTest, AScopeBelongsToItsThreadAndMayCloseOutOfTurn) {
  const uint64_t outside = plan_epoch();
  std::optional<TuningScope> outer(std::in_place);
  std::optional<TuningScope> inner(std::in_place);
  std::thread([&] { EXPECT_FALSE(tuned_plan(trial())); }).join();
  outer.reset();
  EXPECT_NE(plan_epoch(), outside);
  inner.reset();
  EXPECT_EQ(plan_epoch(), outside);
  EXPECT_EQ(prepared, 0);
}

TEST_F(TuningTest, OnlyASearchThatRanOutOfTimeIsRepeatedWithMore) {
  const std::vector<Plan> plans = candidate_plans(pattern, job, target, true);
  const auto count = static_cast<int64_t>(plans.size());
  const auto searches = [&](int64_t tried, double seconds) {
    keep_record(record_key(trial()), {spell(plans.back()), tried, count, 100'000, 150});
    prepared = 0;
    const TuningScope scope({seconds, {}});
    EXPECT_TRUE(tuned_plan(trial()));
    return prepared > 0;
  };
  EXPECT_FALSE(searches(count, 600));
  EXPECT_FALSE(searches(count - 1, 100));
  EXPECT_TRUE(searches(count - 1, 600));
}

TEST_F(TuningTest, ARecordCountsOnlyForAPlanThatThePlannerOffers) {
  Plan last = candidate_plans(pattern, job, target, true).back();
  keep_record(record_key(trial()), {spell(last), 2, 2, 1000, 150});
  const Plan found = tuned_plan(trial()).value();
  EXPECT_EQ(spell(found), spell(last));
  EXPECT_NE(found.reason.find("tuning record"), std::string::npos);

  last.choices["retired"] = 1;
  keep_record(record_key(trial()), {spell(last), 2, 2, 1000, 150});
  EXPECT_FALSE(tuned_plan(trial()));
}

TEST_F(TuningTest, TheKeyFollowsThePatternTheJobAndTheTargetButNotTheValues) {
  const auto changes_key = [&](const auto& change) {
    const std::string before = record_key(trial()).text();
    change();
    return record_key(trial()).text() != before;
  };
  EXPECT_FALSE(changes_key([&] { data.data<float>()[0] = 2; }));
  EXPECT_FALSE(changes_key([&] { target = make_target("cuda  --arch=sm_90 -unchecked"); }));
  EXPECT_TRUE(changes_key([&] { target = make_target("cuda -arch=sm_80"); }));
  EXPECT_TRUE(changes_key([&] { target = make_target("cuda -arch=sm_80 -libs=cusparse"); }));
  EXPECT_TRUE(changes_key([&] { pattern.indices.data<int32_t>()[4] = 3; }));
  EXPECT_TRUE(changes_key([&] { pattern.indptr.data<int32_t>()[1] = 1; }));
  EXPECT_TRUE(changes_key([&] { pattern.columns = 5; }));
  EXPECT_TRUE(changes_key([&] { job.transposed = true; }));
  EXPECT_TRUE(changes_key([&] { job.dense_type = DataType::bfloat16(); }));
  EXPECT_TRUE(changes_key([&] { job.widths.most = 8; }));
}

/// As version 1 wrote it. Users have such files, so this text never changes.
constexpr std::string_view kVersion1 =
    "tulle-tuning 1\n"
    "key 1c40f19ff20e1aba2295ea4f01211e5d\n"
    "plan bsr(height=2,width=4) (lanes=8) 2:4:1\n"
    "tried 5\n"
    "candidates 7\n"
    "milliseconds 2500\n"
    "percent 131\n"
    "checksum 311c22cc921c6fab939961d92083327d\n";

TEST_F(TuningTest, ARecordOfVersion1IsFound) {
  const cache::Key key = record_key(trial());
  ASSERT_TRUE(cache::write(cache::Shelf::kRecords, key, kVersion1));
  const Record record = find_record(key).value();
  const Plan expected{{"bsr", {{"height", 2}, {"width", 4}}}, {{"lanes", 8}}, {2, 4, 1}, ""};
  EXPECT_EQ(record.plan, spell(expected));
  EXPECT_EQ(std::tie(record.tried, record.candidates, record.milliseconds, record.percent),
            std::tuple(5, 7, 2500, 131));
}

TEST_F(TuningTest, ADamagedOrNewerRecordIsPassedOver) {
  const cache::Key key = record_key(trial());
  const auto is_read = [&](std::string_view text) {
    EXPECT_TRUE(cache::write(cache::Shelf::kRecords, key, text));
    return find_record(key).has_value();
  };
  for (size_t i = 0; i < kVersion1.size(); ++i) {
    std::string flipped(kVersion1);
    flipped[i] = static_cast<char>(flipped[i] ^ (1 << i % 8));
    EXPECT_FALSE(is_read(flipped)) << i;
    EXPECT_FALSE(is_read(kVersion1.substr(0, i))) << i;
  }
  const auto as_version = [](char version) {
    std::string text(kVersion1.substr(0, kVersion1.find("checksum")));
    text[text.find('1')] = version;
    return text + "checksum " + cache::Key::of(text).text() + "\n";
  };
  EXPECT_TRUE(is_read(as_version('1')));
  EXPECT_FALSE(is_read(as_version('2')));
}

}  // namespace
}  // namespace tulle::topi::matrix

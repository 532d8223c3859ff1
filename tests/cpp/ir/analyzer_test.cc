// What the simplifier must achieve. That it is sound is the business of property_test.cc.
#include <gtest/gtest.h>

#include <unordered_set>

#include "ir/interval.h"
#include "ir/simplify.h"
#include "tulle/base/error.h"

namespace tulle::ir {
namespace {

class AnalyzerTest : public ::testing::Test {
 protected:
  AnalyzerTest() {
    analyzer.assume_within(outer, 0, n / 8);
    analyzer.assume_within(inner, 0, 8);
  }

  std::string simplified(const Expr& expr) { return concat(analyzer.simplify(expr)); }
  std::string simplified(const Stmt& stmt) { return concat(simplify(stmt, analyzer)); }
  Expr load(const Expr& offset) const {
    return Cast::make(DataType::index(), Load::make(a, {offset}));
  }
  Stmt store(const Expr& offset) const { return Store::make(a, {offset}, constant(a->dtype, 1)); }

  std::string relaxed(const Expr& size, const LoadRule& rule = {}) {
    const Interval range = relax({size, size}, k, {0, n - 1}, analyzer, rule);
    return concat(range.low, " .. ", range.high);
  }

  Expr n = var("n");
  Expr outer = var("outer");
  Expr inner = var("inner");
  Expr k = var("k");
  BufferRef a = std::make_shared<Buffer>("a", DataType::signed_int(32));
  Analyzer analyzer;
};

TEST_F(AnalyzerTest, SumsAreCanonicalWithOuterVariablesFirst) {
  EXPECT_EQ(simplified(3 + inner + 2 * (outer + n) - n * 2), "outer * 2 + inner + 3");
  EXPECT_EQ(simplified(load(k + 1) - load(1 + k)), "0");
  EXPECT_EQ(simplified(0 - inner + 8), "8 - inner");
}

TEST_F(AnalyzerTest, SplitsAndFusionsCancel) {
  EXPECT_EQ(simplified((outer * 8 + inner) / 8), "outer");
  EXPECT_EQ(simplified((outer * 8 + inner) % 8), "inner");
  EXPECT_EQ(simplified((outer * 8 + inner) / 32), "outer // 4");
  EXPECT_EQ(simplified(k / 6 * 6 + k % 6), "k");
}

TEST_F(AnalyzerTest, AFullChunkNeedsNoGuard) {
  EXPECT_TRUE(analyzer.can_prove(outer * 8 + inner < n));
  EXPECT_FALSE(analyzer.can_prove(outer * 8 + inner + 1 < n));
  EXPECT_EQ(simplified(min(8, n - outer * 8)), "8");
  EXPECT_EQ(analyzer.upper_bound(min(k, 5) + inner), 12);
  EXPECT_EQ(analyzer.upper_bound(outer), std::nullopt);
}

TEST_F(AnalyzerTest, ElementsGetNoAlgebra) {
  const Expr x = var("x", DataType::floating(32));
  const Expr byte = var("byte", DataType::signed_int(8));
  EXPECT_EQ(simplified(x * 0 + (x - x)), "x * 0.0 + (x - x)");
  EXPECT_EQ(simplified(byte < byte + 1), "byte < byte + 1");
}

TEST_F(AnalyzerTest, AnUnchangedExpressionKeepsItsIdentity) {
  const Expr plain = outer * 8 + inner;
  EXPECT_TRUE(analyzer.simplify(plain).same_as(plain));
}

TEST_F(AnalyzerTest, FactsEndWithTheirScopeOrArm) {
  {
    const Analyzer::Scope scope(analyzer);
    analyzer.assume(k >= 3 && k < n);
    EXPECT_TRUE(analyzer.can_prove(k > 0));
  }
  EXPECT_FALSE(analyzer.can_prove(k > 0));
  EXPECT_EQ(simplified(select(k < 4, min(k, 4), min(k, 4))), "select(k < 4, k, 4)");
}

TEST_F(AnalyzerTest, DecidedStatementsGo) {
  const auto loop = [&](const Expr& begin, const Expr& end) {
    return For::make(k, begin, end, LoopKind::kSerial, store(k));
  };
  EXPECT_EQ(simplified(loop(8, inner)), "pass\n");
  EXPECT_EQ(simplified(loop(n, n + 1)), "a[n] = 1\n");
  EXPECT_EQ(simplified(If::make(inner < 8, store(0), store(1))), "a[0] = 1\n");
  EXPECT_EQ(simplified(Let::make(k, load(0), store(1))), "a[1] = 1\n");
  EXPECT_EQ(simplified(Assert::make(inner, 0, 7, {})), "pass\n");
  EXPECT_EQ(simplified(Assert::make(inner, 0, 6, {})), "check 0 <= inner <= 6\n");
}

TEST_F(AnalyzerTest, ACheckIsRepeatedOnlyIfAStoreMayUndoIt) {
  const Stmt check = Assert::make(load(0), 0, n, {});
  EXPECT_EQ(simplified(Sequence::make({check, check})), "check 0 <= a[0] <= n\n");
  EXPECT_EQ(simplified(Sequence::make({check, store(k), check})),
            "check 0 <= a[0] <= n\na[k] = 1\ncheck 0 <= a[0] <= n\n");
}

TEST_F(AnalyzerTest, RelaxingMapsEndsToEnds) {
  EXPECT_EQ(relaxed(2 * k + inner), "inner .. n * 2 + inner - 2");
  EXPECT_EQ(relaxed(n - k), "1 .. n");
  EXPECT_EQ(relaxed(k % 4), "0 .. 3");
}

// Each time that a part is simplified afresh it is copied, so the nodes count the work.
TEST_F(AnalyzerTest, AChainOfSelectsOnDataKeepsSharingItsParts) {
  const auto chain = [&](const Expr& offset) {
    Expr value = select(k < n, Load::make(a, {offset}), 0);
    for (int step = 0; step < 8; ++step) value = select(value > 0, value - 1, value + 2);
    return value;
  };
  const auto count_nodes = [](const Expr& expr) {
    std::unordered_set<const ExprNode*> nodes;
    for_each_expr(expr, [&](const Expr& node) { nodes.insert(node.get()); });
    return nodes.size();
  };
  const Expr given = chain(1 + k);
  const Expr result = analyzer.simplify(given);
  EXPECT_TRUE(equal(result, chain(k + 1)));
  EXPECT_LE(count_nodes(result), 2 * count_nodes(given));
}

TEST_F(AnalyzerTest, ALoadIsOpaqueOrUnboundedOrFollowsItsRule) {
  EXPECT_EQ(relaxed(load(inner)), "a[inner] .. a[inner]");
  EXPECT_EQ(relaxed(load(k)), "<undefined> .. <undefined>");
  EXPECT_EQ(relaxed(load(k) + 1, [&](const Load&) { return Interval{0, n}; }), "1 .. n + 1");
}

TEST_F(AnalyzerTest, AHullIsUnboundedWhereEitherSideIs) {
  const Interval both = hull({inner, inner + 1}, {inner - 1, {}}, analyzer);
  EXPECT_EQ(concat(both.low), "inner - 1");
  EXPECT_FALSE(both.high.defined());
}

TEST_F(AnalyzerTest, ATrendNeedsTheSignOfEachFactor) {
  EXPECT_EQ(trend(min(k * inner, n) / 2, k, analyzer), Trend::kRising);
  EXPECT_EQ(trend(n - k, k, analyzer), Trend::kFalling);
  EXPECT_EQ(trend(load(n), k, analyzer), Trend::kConstant);
  EXPECT_EQ(trend(k * load(0), k, analyzer), Trend::kUnknown);
  EXPECT_EQ(trend(k % 4, k, analyzer), Trend::kUnknown);
}

}  // namespace
}  // namespace tulle::ir

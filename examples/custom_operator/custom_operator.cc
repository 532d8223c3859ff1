// Defines, schedules, builds and runs a graph operator without Python: for each node, the greatest
// of its neighbours' weighted features.
#include <tulle/driver/build.h>
#include <tulle/runtime/tensor_view.h>
#include <tulle/topi/formats.h>

#include <algorithm>
#include <iostream>
#include <limits>
#include <random>
#include <vector>

namespace {

constexpr int64_t kNodes = 500;
constexpr int64_t kFeatures = 70;

tulle::runtime::Module build_neighbour_max(const tulle::Target& target) {
  const tulle::DataType float32 = tulle::DataType::floating(32);
  const tulle::DataType int32 = tulle::DataType::signed_int(32);

  // One build serves graphs of any size.
  const tulle::Expr nodes = tulle::var("nodes");
  const tulle::Expr edges = tulle::var("edges");
  const tulle::Tensor x = tulle::placeholder({nodes, kFeatures}, float32, "x");
  const tulle::topi::CompressedRows graph(tulle::placeholder({edges}, float32, "weights"),
                                          tulle::placeholder({edges}, int32, "indices"),
                                          tulle::placeholder({nodes + 1}, int32, "indptr"));
  const auto greatest = [&](const std::vector<tulle::Expr>& at) {
    const tulle::topi::RowEntries row = graph.entries(at[0]);
    return tulle::maximum(row.value * x(row.column, at[1]), row.axes);
  };
  const tulle::Tensor y = tulle::compute({nodes, kFeatures}, greatest, "y");

  // Threads get equal numbers of edges. Four vectors of a node's features stay in registers while
  // its edges stream past.
  const tulle::Schedule schedule({y.op()});
  tulle::Stage stage = schedule[y];
  const tulle::Axis node = y.op().axes()[0];
  const tulle::Axis edge = y.op().reduce_axes()[0];
  const auto [part, item] = stage.balance(node, graph.cost_before(node));
  const auto [tile, feature] = stage.split(y.op().axes()[1], 4 * target.vector_lanes(float32));
  stage.reorder({part, item, tile, edge, feature}).parallel(part).vectorize(feature);

  return tulle::build(schedule, {graph.data(), graph.indices(), graph.indptr(), x, y}, target,
                      "neighbour_max");
}

struct Graph {
  std::vector<float> weights;
  std::vector<int32_t> indices;
  std::vector<int32_t> indptr{0};
};

Graph random_graph(std::mt19937& random) {
  std::normal_distribution<float> normal;
  Graph graph;
  for (int64_t node = 0; node < kNodes; ++node) {
    for (auto degree = random() % 12; degree > 0; --degree) {
      graph.weights.push_back(normal(random));
      graph.indices.push_back(static_cast<int32_t>(random() % kNodes));
    }
    graph.indptr.push_back(static_cast<int32_t>(graph.indices.size()));
  }
  return graph;
}

std::vector<float> reference(const Graph& graph, const std::vector<float>& x) {
  std::vector<float> y(x.size(), -std::numeric_limits<float>::infinity());
  for (int64_t node = 0; node < kNodes; ++node) {
    for (int32_t edge = graph.indptr[node]; edge < graph.indptr[node + 1]; ++edge) {
      for (int64_t feature = 0; feature < kFeatures; ++feature) {
        float& best = y[node * kFeatures + feature];
        best = std::max(best, graph.weights[edge] * x[graph.indices[edge] * kFeatures + feature]);
      }
    }
  }
  return y;
}

}  // namespace

int main() try {
  using tulle::runtime::view;
  const tulle::runtime::Module neighbour_max = build_neighbour_max(tulle::make_target("llvm"));

  std::mt19937 random(0);
  const Graph graph = random_graph(random);
  std::vector<float> x(kNodes * kFeatures);
  std::vector<float> y(x.size());
  std::generate(x.begin(), x.end(), [&] { return std::normal_distribution<float>()(random); });
  neighbour_max(view(graph.weights), view(graph.indices), view(graph.indptr),
                view(x, {kNodes, kFeatures}), view(y, {kNodes, kFeatures}));

  const bool right = y == reference(graph, x);
  std::cout << "neighbour_max over " << graph.indices.size() << " edges "
            << (right ? "matches" : "DIFFERS FROM") << " a plain loop\n";
  return right ? 0 : 1;
} catch (const tulle::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

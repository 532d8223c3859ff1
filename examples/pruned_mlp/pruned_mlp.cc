// Usage: pruned_mlp FOLDER
// Runs the network that export_mlp.py wrote to FOLDER. It needs neither LLVM nor Python.
#include <tulle/runtime/module.h>
#include <tulle/runtime/tensor_view.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <vector>

namespace {

constexpr int64_t kInputs = 784;
constexpr int64_t kOutputs = 10;

std::vector<float> read_floats(const std::filesystem::path& path) {
  std::vector<float> values(std::filesystem::file_size(path) / sizeof(float));
  std::ifstream file(path, std::ios::binary);
  file.exceptions(std::ios::failbit);
  file.read(reinterpret_cast<char*>(values.data()),
            static_cast<std::streamsize>(values.size() * sizeof(float)));
  return values;
}

}  // namespace

int main(int argc, char** argv) try {
  using tulle::runtime::view;
  const std::filesystem::path folder = argc > 1 ? argv[1] : ".";
  const tulle::runtime::Function mlp =
      tulle::runtime::Module::load(folder / "mlp.so").get_function("mlp");

  const std::vector<float> x = read_floats(folder / "x.bin");
  const int64_t batch = static_cast<int64_t>(x.size()) / kInputs;
  std::vector<float> y(batch * kOutputs);
  mlp(view(x, {batch, kInputs}), view(y, {batch, kOutputs}));

  const std::vector<float> expected = read_floats(folder / "y.bin");
  const bool right = std::equal(y.begin(), y.end(), expected.begin(), expected.end(),
                                [](float a, float b) { return std::abs(a - b) < 1e-4f; });
  std::cout << "mlp on a batch of " << batch << (right ? " matches" : " DIFFERS FROM")
            << " NumPy\n";
  return right ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

// Usage: classifier FOLDER
// Classifies each line of its input with the model that export_classifier.py wrote to FOLDER. It
// needs neither LLVM nor Python.
#include <tulle/runtime/module.h>
#include <tulle/runtime/tensor_view.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <sstream>
#include <unordered_map>
#include <vector>

namespace {

std::vector<std::string> read_lines(const std::filesystem::path& path) {
  std::ifstream file(path);
  if (!file) throw std::runtime_error("cannot read " + path.string());
  std::vector<std::string> lines;
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

/// BERT's WordPiece, for ASCII. Other text needs Unicode's tables, and so a tokenizer library.
class Tokenizer {
 public:
  explicit Tokenizer(const std::vector<std::string>& vocabulary) {
    for (const std::string& token : vocabulary) ids_.emplace(token, ids_.size());
  }

  std::vector<int64_t> operator()(const std::string& text) const {
    std::stringstream words;
    for (const char byte : text) {
      const int letter = static_cast<unsigned char>(byte);
      if (letter > 127) throw std::runtime_error("this example reads only ASCII");
      const char* gap = std::ispunct(letter) != 0 ? " " : "";
      words << gap << static_cast<char>(std::tolower(letter)) << gap;
    }
    std::vector<int64_t> tokens{ids_.at("[CLS]")};
    for (std::string word; words >> word;) {
      const std::vector<int64_t> pieces = pieces_of(word);
      tokens.insert(tokens.end(), pieces.begin(), pieces.end());
    }
    tokens.push_back(ids_.at("[SEP]"));
    return tokens;
  }

 private:
  /// Each is the longest that the vocabulary has.
  std::vector<int64_t> pieces_of(const std::string& word) const {
    constexpr size_t kLongestWord = 100;
    std::vector<int64_t> pieces;
    for (size_t start = 0, end = word.size(); start < word.size();) {
      if (end == start || word.size() > kLongestWord) return {ids_.at("[UNK]")};
      const auto found = ids_.find((start > 0 ? "##" : "") + word.substr(start, end - start));
      if (found == ids_.end()) {
        --end;
        continue;
      }
      pieces.push_back(found->second);
      start = end;
      end = word.size();
    }
    return pieces;
  }

  std::unordered_map<std::string, int64_t> ids_;
};

}  // namespace

int main(int argc, char** argv) try {
  using tulle::runtime::view;
  const std::filesystem::path folder = argc > 1 ? argv[1] : ".";
  const auto model = tulle::runtime::Module::load(folder / "model.so").get_function("model");
  const Tokenizer tokenize(read_lines(folder / "vocabulary.txt"));
  const std::vector<std::string> labels = read_lines(folder / "labels.txt");

  int status = 0;
  for (std::string line; std::getline(std::cin, line);) {
    try {
      const std::vector<int64_t> tokens = tokenize(line);
      std::vector<float> logits(labels.size());
      model(view(tokens, {1, static_cast<int64_t>(tokens.size())}),
            view(logits, {1, static_cast<int64_t>(logits.size())}));

      const auto best = std::max_element(logits.begin(), logits.end());
      float total = 0;
      for (const float logit : logits) total += std::exp(logit - *best);
      std::cout << labels[best - logits.begin()] << '\t' << std::fixed << std::setprecision(2)
                << 1 / total << '\t' << line << '\n'
                << std::flush;
    } catch (const std::runtime_error& error) {  // Such as for more tokens than the model takes.
      std::cerr << error.what() << '\n';
      status = 1;
    }
  }
  return status;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

// Mutates small files of each text format. TULLE_FUZZ_TRIALS lengthens the run.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "tulle/base/error.h"
#include "tulle/sparse/files.h"

namespace tulle::sparse {
namespace {

std::string mutate(std::string text, std::mt19937& random) {
  static const std::vector<std::string> kInserts = {"\n",
                                                    "\r",
                                                    "\r\n",
                                                    " ",
                                                    "\t",
                                                    ",",
                                                    ";",
                                                    "\"",
                                                    "%",
                                                    "#",
                                                    "-",
                                                    "+",
                                                    ".",
                                                    "e",
                                                    "D",
                                                    "0",
                                                    "1",
                                                    "2",
                                                    "9",
                                                    "nan",
                                                    "inf",
                                                    "1e400",
                                                    "1e-400",
                                                    "2147483647",
                                                    "4294967298",
                                                    "-9223372036854775808",
                                                    "9223372036854775807",
                                                    "99999999999999999999",
                                                    "\xEF\xBB\xBF",
                                                    "sep=",
                                                    "weight"};
  for (auto edits = 1 + random() % 3; edits > 0 && !text.empty(); --edits) {
    const size_t at = random() % text.size();
    const size_t length = random() % 8;
    const size_t from = random() % text.size();
    switch (random() % 8) {
      case 0: text.resize(at); break;
      case 1: text.erase(at, length); break;
      case 2: text.insert(at, text.substr(from, 3 * length)); break;
      case 3: text[at] = static_cast<char>(random()); break;
      default: text.replace(at, length % 2, kInserts[random() % kInserts.size()]);
    }
  }
  return text;
}

template <typename Index, typename Value>
bool is_valid(const Csr<Index, Value>& csr) {
  if (csr.indptr.size() != static_cast<size_t>(csr.rows) + 1 || csr.indptr.front() != 0 ||
      !std::is_sorted(csr.indptr.begin(), csr.indptr.end()) ||
      csr.indices.size() != static_cast<size_t>(csr.indptr.back()) ||
      csr.data.size() != csr.indices.size()) {
    return false;
  }
  for (int64_t row = 0; row < csr.rows; ++row) {
    const auto begin = csr.indices.begin() + csr.indptr[row];
    const auto end = csr.indices.begin() + csr.indptr[row + 1];
    if (std::adjacent_find(begin, end, std::greater_equal<>()) != end) return false;
    if (begin != end && (*begin < 0 || end[-1] >= csr.columns)) return false;
  }
  return true;
}

/// Each mutant must give a valid matrix, or an Error that names the file.
void fuzz(const std::string& name, const std::vector<std::string>& samples) {
  const char* const setting = std::getenv("TULLE_FUZZ_TRIALS");
  const int trials = setting == nullptr ? 2000 : std::stoi(setting);
  std::mt19937 random(0);
  int accepted = 0;
  for (int trial = 0; trial < trials; ++trial) {
    const std::string text = mutate(samples[trial % samples.size()], random);
    std::string_view unread = text;
    const auto read = [&](char* destination, size_t wanted) {
      const size_t count = unread.copy(destination, wanted);
      unread.remove_prefix(count);
      return count;
    };
    ReadOptions options;
    options.reals = static_cast<ReadOptions::Reals>(random() % 3);
    options.max_empty_rows = 1000;
    try {
      // Without a suffix, the content decides.
      const MatrixFile file = read_matrix(random() % 2 == 0 ? name : "sample", read, options);
      ASSERT_TRUE(std::visit([](const auto& csr) { return is_valid(csr); }, file.matrix)) << text;
      ++accepted;
    } catch (const Error& error) {
      ASSERT_EQ(std::string_view(error.what()).substr(0, 6), "sample") << text;
    }
  }
  EXPECT_GT(accepted, trials / 100);
  EXPECT_LT(accepted, trials);
}

TEST(FuzzedFile, MatrixMarket) {
  const std::string banner = "%%MatrixMarket matrix ";
  fuzz("sample.mtx",
       {banner + "coordinate real general\n3 4 4\n1 1 1.5e3\n3 4 -2\n% note\n1 1 7\n3 2 1D1\n",
        banner + "coordinate integer skew-symmetric\n3 3 3\n2 1 4\n1 3 5\n3 2 -1\n",
        banner + "coordinate pattern symmetric\r\n4 4 3\r\n2 1\r\n4 4\r\n4 1\r\n",
        banner + "array real symmetric\n2 2\n1\n2\n3\n",
        banner + "array integer skew-symmetric\n3 3\n1\n0\n3\n",
        "%%MatrixMarket vector coordinate real general\n3 2\n2 7\n3 1\n"});
}

TEST(FuzzedFile, Smtx) {
  fuzz("sample.smtx", {"3, 4, 5\n0 2 2 5 \n0 3 2 1 3 \n", "2, 2, 0\n0 0 0\n\n"});
}

TEST(FuzzedFile, EdgeList) {
  fuzz("sample.csv", {"# Nodes: 3 Edges: 3\n# FromNodeId\tToNodeId\n0\t1\n2\t0\n0\t1\n",
                      ",source,target,weight\r\n0,1,2,0.5\r\n1,\"3\",0,-2\r\n",
                      "\"a\";\"b\"\n1;2\n;\n4;4\n", "# src dst w\n1 2 3\n2 1 1e2 % note\n",
                      "Roads, undirected\n\nto,from,km\n0,1,2.5\n1,0,2.5\n1,2,3\n",
                      "% sym positive\n1 2 1 99\n2 1 1 98\n3 1 1 97\n"});
}

TEST(FuzzedFile, Metis) {
  fuzz("sample.graph", {"% note\n5 2\n3\n\n4 1\n3\n", "3 2 11 1\n9 2 7\n9 1 7 3 5\n9 2 5\n"});
}

}  // namespace
}  // namespace tulle::sparse

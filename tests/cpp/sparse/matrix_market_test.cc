#include <gtest/gtest.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <fstream>

#include "sparse/line_reader.h"
#include "tulle/base/error.h"
#include "tulle/sparse/files.h"

namespace tulle::sparse {
namespace {

using Dense = std::vector<std::vector<double>>;

class MatrixMarket : public testing::Test {
 protected:
  void TearDown() override { std::remove(path_.c_str()); }

  MatrixFile read(const std::string& text) const {
    std::ofstream(path_, std::ios::binary) << text;
    return sparse::read_matrix(path_);
  }

  /// `text` starts with the banner's format.
  MatrixFile read_matrix(const std::string& text) const {
    return read("%%MatrixMarket matrix " + text);
  }

  static Dense to_dense(const MatrixFile& file) {
    const auto expand = [](const auto& csr) {
      Dense dense(csr.rows, std::vector<double>(csr.columns));
      for (int64_t row = 0; row < csr.rows; ++row) {
        for (auto position = csr.indptr[row]; position < csr.indptr[row + 1]; ++position) {
          dense[row][csr.indices[position]] = std::real(csr.data[position]);
        }
      }
      return dense;
    };
    return std::visit(expand, file.matrix);
  }

  template <typename Kind = ValueError>
  void expect_refused(const std::string& text, const std::string& message) const {
    try {
      read_matrix(text);
      ADD_FAILURE() << "accepted: " << text;
    } catch (const Kind& error) {
      EXPECT_PRED_FORMAT2(testing::IsSubstring, message, error.what());
    }
  }

 private:
  std::string path_ = concat(testing::TempDir(), "tulle_", getpid(), ".mtx");
};

TEST_F(MatrixMarket, KeepsConsecutiveAndTrailingEmptyRows) {
  const MatrixFile file = read_matrix("coordinate pattern symmetric\n6 6 2\n1 1\n4 1\n");
  const auto& csr = std::get<Csr<int32_t, float>>(file.matrix);
  EXPECT_EQ(file.field, Field::kPattern);
  EXPECT_EQ(csr.indptr, (std::vector<int32_t>{0, 2, 2, 2, 3, 3, 3}));
  EXPECT_EQ(csr.indices, (std::vector<int32_t>{0, 3, 0}));
  EXPECT_EQ(csr.data, (std::vector<float>{1, 1, 1}));
}

TEST_F(MatrixMarket, MirrorsEitherTriangle) {
  EXPECT_EQ(to_dense(read_matrix("coordinate real symmetric\n3 3 3\n2 1 5\n1 3 6\n2 2 7\n")),
            (Dense{{0, 5, 6}, {5, 7, 0}, {6, 0, 0}}));
  EXPECT_EQ(to_dense(read_matrix("coordinate integer skew-symmetric\n2 2 1\n1 2 5\n")),
            (Dense{{0, 5}, {-5, 0}}));
}

TEST_F(MatrixMarket, KeepsTheDiagonalThatASkewFileLists) {
  EXPECT_EQ(to_dense(read_matrix("coordinate real skew-symmetric\n2 2 2\n2 1 5\n2 2 7\n")),
            (Dense{{0, -5}, {5, 7}}));
}

TEST_F(MatrixMarket, ReadsArraysByColumn) {
  EXPECT_EQ(to_dense(read_matrix("array real general\n2 3\n1\n2\n0\n4\n5\n6\n")),
            (Dense{{1, 0, 5}, {2, 4, 6}}));
  EXPECT_EQ(to_dense(read_matrix("array real symmetric\n2 2\n1\n2\n3\n")), (Dense{{1, 2}, {2, 3}}));
  EXPECT_EQ(to_dense(read_matrix("array integer skew-symmetric\n3 3\n1\n2\n3\n")),
            (Dense{{0, -1, -2}, {1, 0, -3}, {2, 3, 0}}));
}

TEST_F(MatrixMarket, ReadsAVectorAsOneColumn) {
  EXPECT_EQ(to_dense(read("%%MatrixMarket vector coordinate real general\n3 1\n2 7\n")),
            (Dense{{0}, {7}, {0}}));
}

TEST_F(MatrixMarket, ReadsEverySpellingOfANumber) {
  EXPECT_EQ(
      to_dense(read_matrix("array real general\n1 6\n1.5D+02\n+.5\n-3.\n1e-400\n5e-324\n-INF")),
      (Dense{{150, 0.5, -3, 0, 5e-324, -HUGE_VAL}}));
  EXPECT_EQ(to_dense(read_matrix("coordinate integer general\n1 2 1\n+1 2.0e+00 3.0")),
            (Dense{{0, 3}}));
}

TEST_F(MatrixMarket, KeepsAllBitsOfAnInteger) {
  const MatrixFile file = read_matrix("array integer general\n1 1\n9007199254740993\n");
  EXPECT_EQ((std::get<Csr<int32_t, int64_t>>(file.matrix).data[0]), 9007199254740993);
}

TEST_F(MatrixMarket, ReadsUntidyFiles) {
  const std::string text =
      "\xEF\xBB\xBF\n %matrixmarket\tMATRIX Coordinate Real General \r\n% note\r\r2 2 2\n\n"
      "\t1\t2\t3 % note\n% note\n 2 1 4";
  EXPECT_EQ(to_dense(read(text)), (Dense{{0, 3}, {4, 0}}));
}

TEST_F(MatrixMarket, CountsLinesWhereverTheBufferEnds) {
  for (size_t shift = 0; shift < 12; ++shift) {
    const std::string comment(LineReader::kMaxLineBytes - 60 + shift, '%');
    expect_refused("coordinate real general\r\n" + comment + "\r\n2 2 1\r\n1 1 x\r\n", "line 4:");
  }
}

TEST_F(MatrixMarket, RefusesAWrongCount) {
  expect_refused("coordinate real general\n2 2 3\n1 1 4\n2 2 5\n",
                 "line 4: the file ends after 2 entries, but line 2 declares 3");
  expect_refused("coordinate real general\n2 2 1\n1 1 4\n2 2 5\n", "line 4: the file goes on");
  expect_refused("array real general\n2 1\n1\n", "ends after 1 entries");
  expect_refused("coordinate real general\n% no sizes\n", "ends before its size line");
}

TEST_F(MatrixMarket, RefusesNumbersThatItOnlyPartlyUnderstands) {
  const std::string real = "coordinate real general\n1 1 1\n1 1 ";
  for (const std::string value : {"1,5", "1.5x", "0x10", "1e", "+-1", "1.5-102", "1.2.3"}) {
    expect_refused(real + value, "line 3: the value should be a number, but is '" + value);
  }
  expect_refused(real, "line 3: the value is missing");
  expect_refused(real + "1E310", "'1E310' is outside the range of float64");
  expect_refused(real + "1 2", "but '2' follows");
  expect_refused(real + "\xFF", "'\\xff'");
  const std::string integer = "coordinate integer general\n1 1 1\n1 1 ";
  expect_refused(integer + "2.7", "line 3: the value should be an integer, but is '2.7'");
  expect_refused(integer + "nan", "should be an integer");
  expect_refused(integer + "9223372036854775808", "does not fit in int64");
  expect_refused("coordinate pattern general\n1 1 1\n1 1 5\n", "the banner says 'pattern'");
  expect_refused("array real general\n2 2\n1 2\n3 4\n", "line 3: expected only one value");
}

TEST_F(MatrixMarket, RefusesCoordinatesOutsideTheShape) {
  const std::string header = "coordinate pattern general\n2 3 1\n";
  expect_refused(header + "3 1", "line 3: the row is 3, but the matrix has 2 rows");
  expect_refused(header + "1 0", "counts from 1");
  expect_refused(header + "1 -1", "the column is -1");
  expect_refused(header + "1 4294967298", "the column is 4294967298");
}

TEST_F(MatrixMarket, RefusesWhatContradictsTheSymmetry) {
  expect_refused("coordinate real symmetric\n2 2 2\n2 1 5\n1 2 5\n",
                 "line 4: (1, 2) mirrors the entry on line 3");
  expect_refused("coordinate real symmetric\n2 3 0\n", "is square");
  expect_refused("coordinate integer skew-symmetric\n2 2 1\n2 1 -9223372036854775808\n", "int64");
}

TEST_F(MatrixMarket, RefusesABadBanner) {
  expect_refused("coordinate complex general\n1 1 1\n1 1 2\n", "line 3");
  expect_refused("coordinate real\n", "the banner's symmetry is missing");
  expect_refused("sparse real general\n", "format is 'sparse' (valid: coordinate, array)");
  expect_refused("array pattern general\n", "needs the coordinate format");
  expect_refused("coordinate pattern skew-symmetric\n", "no signs");
  EXPECT_THROW(read(""), ValueError);
  EXPECT_THROW(read("1 1 1\n1 1 1\n"), ValueError);
}

TEST_F(MatrixMarket, AllocatesNothingForAnAbsurdHeader) {
  expect_refused<MemoryError>("coordinate real general\n2000000000 1 0\n", "line 2: 2000000000");
  expect_refused<MemoryError>("array real general\n99999999999 99999999999\n", "too large");
  expect_refused("coordinate real symmetric\n9 9 9223372036854775807\n", "ends after 0 entries");
  expect_refused("array real general\n1000000000 1000000000\n1\n", "ends after 1 entries");
  expect_refused("coordinate real general\n-1 1 0\n", "negative");
  expect_refused(std::string(2 * LineReader::kMaxLineBytes, 'x'), "line 1: the line is longer");
}

TEST_F(MatrixMarket, TakesOnlyWholeNumbersAsIntegersHoweverTheyAreSpelled) {
  const std::string header = "array integer general\n1 1\n";
  const auto value = [&](const std::string& text) {
    return std::get<Csr<int32_t, int64_t>>(read_matrix(header + text).matrix).data.at(0);
  };
  EXPECT_EQ(value("9007199254740993.0"), 9007199254740993);
  EXPECT_EQ(value("1.25D+02"), 125);
  EXPECT_EQ(value("-1200e-2"), -12);
  for (const std::string text : {"1.00000000000000000000001", "1.255e2", "1201e-2", "1e-400"}) {
    expect_refused(header + text, "should be an integer");
  }
  expect_refused(header + "1e19", "does not fit in int64");
}

TEST_F(MatrixMarket, NamesTheFirstFaultOfAFileThatThreadsShare) {
  constexpr int kEntries = 200000;
  std::string entries;
  for (int i = 2; i < kEntries + 2; ++i) {
    entries += concat(i % 1000 == 0 ? "% note\r\n" : "", i, " 1 0.5\r\n");
  }
  const auto file = [&](int declared, const std::string& tail) {
    return concat("coordinate real symmetric\n300000 300000 ", declared, "\n", entries, tail);
  };
  const auto csr = std::get<Csr<int32_t, double>>(read_matrix(file(kEntries, "")).matrix);
  EXPECT_EQ(csr.data, std::vector<double>(size_t{2} * kEntries, 0.5));
  EXPECT_EQ(csr.indices[kEntries - 1], kEntries);
  expect_refused(file(3 * kEntries, "1 1 x\n" + entries + "1 1 y\n"), "line 200203: the value");
  expect_refused(file(kEntries, "\nx\n"), "line 200204: the file goes on");
  expect_refused(file(100000, ""), "line 100103: the file goes on");
  expect_refused(file(kEntries + 1, "1 150000 2"),
                 "line 200203: (1, 150000) mirrors the entry on line 150151");
}

TEST_F(MatrixMarket, SortsRowsAndAddsDuplicates) {
  const MatrixFile file = read_matrix("coordinate integer general\n1 3 3\n1 3 4\n1 1 5\n1 3 -4\n");
  const auto& csr = std::get<Csr<int32_t, int64_t>>(file.matrix);
  EXPECT_EQ(csr.indices, (std::vector<int32_t>{0, 2}));
  EXPECT_EQ(csr.data, (std::vector<int64_t>{5, 0}));
  expect_refused("coordinate integer general\n1 1 2\n1 1 9223372036854775807\n1 1 1\n",
                 "more than int64 holds");
}

TEST_F(MatrixMarket, WidensCoordinatesThatNeedIt) {
  const MatrixFile file = read_matrix("coordinate pattern general\n1 4294967298 1\n1 4294967298\n");
  EXPECT_EQ((std::get<Csr<int64_t, float>>(file.matrix).indices.at(0)), 4294967297);
  expect_refused("coordinate pattern general\n1 1 1\n1 18446744073709551617\n", "does not fit");
}

}  // namespace
}  // namespace tulle::sparse

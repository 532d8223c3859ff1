#include <algorithm>
#include <atomic>
#include <exception>
#include <limits>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "sparse/entry_batches.h"
#include "sparse/matrix_market_header.h"
#include "sparse/matrix_market_lines.h"
#include "sparse/text_formats.h"
#include "tulle/runtime/threads.h"
#include "tulle/sparse/scarce_memory.h"

namespace tulle::sparse {
namespace {

using Header = MatrixMarketHeader;

/// Small enough to share a buffer evenly among threads, and for a piece's entries to stay in cache.
constexpr size_t kPieceBytes = size_t{1} << 15;

std::string_view take_piece(std::string_view& lines) {
  std::string_view rest = lines.substr(std::min(lines.size(), kPieceBytes));
  take_line(rest);
  const std::string_view piece = lines.substr(0, lines.size() - rest.size());
  lines = rest;
  return piece;
}

/// Reads the lines after the header. Threads parse the pieces of one buffer while the next buffer
/// is read and unpacked; the pieces are then judged in order, so the first fault is reported.
template <typename Index, typename Value>
class EntryReader {
 public:
  EntryReader(LineReader& reader, const Header& header)
      : reader_(reader), header_(header), parser_(header), array_row_(first_array_row(0)) {}

  AnyCsr read() && {
    for (std::string_view lines; !(lines = reader_.next_lines()).empty();) read_buffer(lines);
    if (count_ < header_.entries) {
      reader_.fail("the file ends after ", count_, " entries, but line ", header_.size_line,
                   " declares ", header_.entries);
    }
    if (lists_lower_ && lists_upper_) refuse_mirror_images();
    return collect_rows(reader_.path(), header_.rows, header_.columns, header_.symmetry,
                        std::move(batches_));
  }

 private:
  using Listed = ListedEntry<Index, Value>;

  struct Piece {
    std::string_view text;
    std::vector<Listed> entries;
    LineMap lines;
    bool failed = false;
  };

  void read_buffer(std::string_view lines) {
    std::vector<Piece> pieces;
    while (!lines.empty()) pieces.push_back({take_piece(lines)});
    const auto threads =
        std::min<int64_t>(runtime::get_num_threads(), static_cast<int64_t>(pieces.size()));
    scratch_.resize(std::max<size_t>(scratch_.size(), threads));
    std::exception_ptr read_error;
    std::atomic<size_t> next_piece = 0;
    parallel_for_allocating(threads, threads, [&](int64_t thread, int64_t) {
      try {
        if (thread == 0) reader_.read_ahead();
      } catch (...) {
        read_error = std::current_exception();
      }
      // Moved to the stack, since neighbours in `scratch_` share a cache line.
      std::vector<Listed> scratch = std::move(scratch_[thread]);
      for (size_t i = 0; (i = next_piece++) < pieces.size();) parse(pieces[i], scratch);
      scratch_[thread] = std::move(scratch);
    });
    if (read_error) std::rethrow_exception(read_error);
    for (Piece& piece : pieces) accept(piece);
  }

  void parse(Piece& piece, std::vector<Listed>& scratch) const noexcept {
    try {
      scratch.clear();
      parser_.parse(piece.text, Place(reader_.path(), 0), scratch, piece.lines);
      piece.entries = scratch;
    } catch (const std::exception&) {
      piece.failed = true;  // `accept` parses it again, when its line numbers are known.
    }
  }

  void refuse_surplus(const Piece& piece, int64_t data_lines) const {
    const int64_t missing = header_.entries - count_;
    if (data_lines <= missing) return;
    Place(reader_.path(), reader_.line_number() + piece.lines.lines_before(missing) + 1)
        .fail("the file goes on after the ", header_.entries, " entries that line ",
              header_.size_line, " declares");
  }

  void accept(Piece& piece) {
    if (piece.failed) {
      piece.lines = {};
      try {
        parser_.parse(piece.text, reader_, piece.entries, piece.lines);
      } catch (const ValueError&) {
        refuse_surplus(piece, static_cast<int64_t>(piece.entries.size()) + 1);
        throw;
      }
    }
    const auto count = static_cast<int64_t>(piece.entries.size());
    refuse_surplus(piece, count);
    count_ += count;
    const int64_t first_line = reader_.line_number() + 1;
    reader_.advance(piece.lines.lines_before(count));

    if (header_.format == Header::Format::kArray) {
      place_array_elements(piece.entries);
    } else if (header_.symmetry != Symmetry::kGeneral) {
      note_triangles(piece.entries);
      origins_.push_back({first_line, std::move(piece.lines)});
    }
    batches_.push_back(std::move(piece.entries));
  }

  void note_triangles(const std::vector<Listed>& entries) {
    bool lower = false;
    bool upper = false;
    for (const Listed& entry : entries) {
      lower |= entry.row > entry.column;
      upper |= entry.row < entry.column;
    }
    lists_lower_ |= lower;
    lists_upper_ |= upper;
  }

  int64_t first_array_row(int64_t column) const {
    if (header_.symmetry == Symmetry::kGeneral) return 0;
    return header_.symmetry == Symmetry::kSkewSymmetric ? column + 1 : column;
  }

  void place_array_elements(std::vector<Listed>& elements) {
    size_t kept = 0;
    for (const Listed element : elements) {
      if (element.value != Value{0}) {
        elements[kept++] = {static_cast<Index>(array_row_), static_cast<Index>(array_column_),
                            element.value};
      }
      if (++array_row_ == header_.rows) array_row_ = first_array_row(++array_column_);
    }
    elements.resize(kept);
    elements.shrink_to_fit();
  }

  /// Mirroring a file that lists an entry in both triangles would double its value.
  void refuse_mirror_images() const {
    // The smaller coordinate, the larger, the line, and the row as listed.
    std::vector<std::tuple<Index, Index, int64_t, Index>> listings;
    for (size_t batch = 0; batch < batches_.size(); ++batch) {
      const Origin& origin = origins_[batch];
      int64_t position = 0;
      for (const Listed& entry : batches_[batch]) {
        listings.emplace_back(std::min(entry.row, entry.column), std::max(entry.row, entry.column),
                              origin.first_line + origin.lines.lines_before(position++), entry.row);
      }
    }
    std::sort(listings.begin(), listings.end());
    for (size_t i = 1; i < listings.size(); ++i) {
      const auto [earlier_low, earlier_high, earlier_line, earlier_row] = listings[i - 1];
      const auto [low, high, line, row] = listings[i];
      if (low != earlier_low || high != earlier_high || row == earlier_row) continue;
      Place(reader_.path(), line)
          .fail("(", row + 1, ", ", earlier_row + 1, ") mirrors the entry on line ", earlier_line,
                ". List one triangle only, or write 'general' in the banner");
    }
  }

  struct Origin {
    int64_t first_line;
    LineMap lines;
  };

  LineReader& reader_;
  const Header& header_;
  const EntryParser<Index, Value> parser_;
  EntryBatches<Index, Value> scratch_;
  EntryBatches<Index, Value> batches_;
  /// Of each batch, in a file with a symmetry.
  std::vector<Origin> origins_;
  int64_t count_ = 0;
  bool lists_lower_ = false;
  bool lists_upper_ = false;
  int64_t array_row_;
  int64_t array_column_ = 0;
};

bool fits_int32(const Header& header) {
  constexpr int64_t kLargest = std::numeric_limits<int32_t>::max();
  return std::max(header.rows, header.columns) <= kLargest &&
         header.entries <= kLargest / (header.symmetry == Symmetry::kGeneral ? 1 : 2);
}

}  // namespace

MatrixFile read_matrix_market(LineReader& reader, const ReadOptions& options) {
  const Header header = read_matrix_market_header(reader, options.max_empty_rows);
  const auto read = [&](auto value) {
    using Value = decltype(value);
    return fits_int32(header) ? EntryReader<int32_t, Value>(reader, header).read()
                              : EntryReader<int64_t, Value>(reader, header).read();
  };
  return {header.field == Field::kComplex ? read(std::complex<double>{})
                                          : with_value_type(header.field, options.reals, read),
          FileFormat::kMatrixMarket, header.field, header.symmetry};
}

}  // namespace tulle::sparse

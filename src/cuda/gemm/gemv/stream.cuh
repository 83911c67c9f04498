// A block's share of a product, and the ring that its operands stream through.
#pragma once

#include "cuda/gemm/gemv/part.cuh"
#include "cuda/gemm/tile_order.cuh"
#include "cuda/gemm/tiling.h"

namespace solkern::cuda::gemv {

inline constexpr int kWarps = 8;
inline constexpr int kThreads = kWarps * kWarpSize;
inline constexpr int kPiecesInTile = kGemvTileColumns / kFragment;
static_assert(kGemvRows == kFragment);

// A B200 needs 64 KB of weights in flight on each multiprocessor, and x takes a third of the stages
// where a share has two pieces.
inline constexpr std::array kStages = {4, 8, 12};

using Piece = WarpPart[kWarps];

template <class Epilogue>
struct Params {
  GemmParams<Epilogue> gemm;
  int outputs_in_share;
  int stages;
  int used_stages;  // Fewer if the share has fewer pieces. The warps' sums lie after those.
};

struct Range {
  int begin;
  int end;
};

// A block's part of the product, and its sizes.
template <DType kType, class Epilogue>
struct Share {
  static constexpr int kElementBytes = kType == DType::float32 ? 4 : 2;
  static constexpr int kInputsInPiece = sizeof(Piece) / kFragment / kElementBytes;
  // A gated piece has eight rows of the gate, and the same eight of the up layer.
  static constexpr int kOutputsInPiece = kFragment / Epilogue::kJoined;
  static constexpr int kOutputsInTile = kPiecesInTile * kOutputsInPiece;

  SOLKERN_DEVICE explicit Share(const Params<Epilogue>& p)
      : place(place_of_tile(p.gemm, blockIdx.x)) {
    outputs.begin = place.column_tile * p.outputs_in_share;
    outputs.end = min(outputs.begin + p.outputs_in_share, p.gemm.outputs);
    inputs.begin = place.first_slice * kSlice;
    inputs.end = min(inputs.begin + place.slices * kSlice, p.gemm.inputs);
  }

  // Which of the joined layers a row of a piece belongs to.
  static SOLKERN_DEVICE int joined_of(int row) {
    return Epilogue::kJoined == 1 ? 0 : row / kOutputsInPiece;
  }

  TilePlace place;
  Range outputs;
  Range inputs;
};

// Fetches a share's pieces in their order, and hands them out. A thread copies four vectors of one
// row of each piece, so that it has one address to compute: a piece may take only 400 clocks.
template <DType kType, class Epilogue>
class Stream {
  using Own = Share<kType, Epilogue>;
  static constexpr int kThreadsInRow = kThreads / kFragment;
  static constexpr int kInputsInVector = sizeof(uint4) / Own::kElementBytes;
  static constexpr int kInputsInCopy = kThreadsInRow * kInputsInVector;

 public:
  SOLKERN_DEVICE Stream(const Params<Epilogue>& p, const Own& share)
      : share_(share),
        stages_(p.stages),
        has_row_of_x_(own_row() < p.gemm.rows),
        tile_(share.outputs.begin),
        input_(share.inputs.begin) {
    const Rows& weight =
        p.gemm.epilogue.layers[share.place.layer + Own::joined_of(own_row())].weight;
    x_ = own_start(p.gemm.x, own_row());
    weight_ = own_start(weight, own_output());
    weight_row_bytes_ = weight.stride * Own::kElementBytes;
  }

  // Keeps the memory busy while the launch before ends. That launch may still be writing the
  // weight, which does no harm, since its writes go through L2 too.
  SOLKERN_DEVICE void prefetch_first_weights() const {
    constexpr int kPrefetchedPieces = 6;
    Stream ahead = *this;
#pragma unroll 1
    for (int left = kPrefetchedPieces; left > 0 && !ahead.has_ended(); ahead.advance()) {
      if (ahead.is_at_x()) continue;
      --left;
      ahead.for_each_vector([](int, const char* from, bool is_inside) {
        if (is_inside) prefetch_to_l2(from);
      });
    }
  }

  SOLKERN_DEVICE void start() {
#pragma unroll 1
    while (writing_ < stages_ - 1) fetch(writing_++);
  }

  // Returns this warp's part of the next piece, and starts to overwrite the piece before.
  template <Side kSide>
  SOLKERN_DEVICE PartOperand<kType> next() {
    const int reading = writing_ + 1 < stages_ ? writing_ + 1 : 0;
    wait_for_oldest();
    __syncthreads();
    const auto part = PartOperand<kType>::template load<kSide>(ring()[reading][warp_index()]);
    fetch(writing_);
    writing_ = reading;
    return part;
  }

 private:
  static SOLKERN_DEVICE Piece* ring() { return &shared_memory<Piece>(); }
  static SOLKERN_DEVICE int own_row() { return static_cast<int>(threadIdx.x / kThreadsInRow); }
  static SOLKERN_DEVICE int own_vector() { return static_cast<int>(threadIdx.x % kThreadsInRow); }
  static SOLKERN_DEVICE int own_output() { return own_row() % Own::kOutputsInPiece; }

  static SOLKERN_DEVICE const char* own_start(const Rows& rows, int row) {
    return reinterpret_cast<const char*>(rows.data) +
           (row * rows.stride + own_vector() * kInputsInVector) * Own::kElementBytes;
  }

  SOLKERN_DEVICE bool is_at_x() const { return output_in_tile_ < 0; }
  SOLKERN_DEVICE bool has_ended() const { return tile_ >= share_.outputs.end; }

  SOLKERN_DEVICE void advance() {
    output_in_tile_ += Own::kOutputsInPiece;
    if (output_in_tile_ >= min(Own::kOutputsInTile, share_.outputs.end - tile_)) {
      output_in_tile_ = -Own::kOutputsInPiece;
      input_ += Own::kInputsInPiece;
    }
    if (input_ >= share_.inputs.end) {
      input_ = share_.inputs.begin;
      tile_ += Own::kOutputsInTile;
    }
  }

  // Calls visit(index, address, whether it is within the inputs) for this thread's vectors of the
  // piece. Rows past the end are left as they are, since only sums that nobody reads have them.
  template <class Visitor>
  SOLKERN_DEVICE void for_each_vector(Visitor visit) const {
    const int output = tile_ + output_in_tile_;
    const char* row = is_at_x() ? x_ : weight_ + output * weight_row_bytes_;
    const char* first = row + int64_t{input_} * Own::kElementBytes;
    const int inputs_left = share_.inputs.end - input_ - own_vector() * kInputsInVector;
    if (is_at_x() ? !has_row_of_x_ || has_ended() : output + own_output() >= share_.outputs.end)
      return;
    SOLKERN_UNROLL
    for (int i = 0; i < Own::kInputsInPiece / kInputsInCopy; ++i) {
      visit(i, first + i * kThreadsInRow * sizeof(uint4), i * kInputsInCopy < inputs_left);
    }
  }

  SOLKERN_DEVICE void fetch(int stage) {
    constexpr int kVectorsInPart = WarpPart::kVectorsInRow;
    const uint32_t to = ring()[0][own_vector() / kVectorsInPart].address(
                            0, 0, own_row(), own_vector() % kVectorsInPart * kVector) +
                        stage * sizeof(Piece);
    for_each_vector([&](int i, const char* from, bool is_inside) {
      copy_async(to + i * kThreadsInRow / kVectorsInPart * sizeof(WarpPart), from, is_inside);
    });
    commit_copies();
    advance();
  }

  // The count must be a constant. A wait for a deeper ring's oldest piece ends at once.
  template <size_t kOption = 0>
  SOLKERN_DEVICE void wait_for_oldest() const {
    constexpr int kCount = std::get<kOption>(kStages);
    constexpr bool kIsDeepest = kOption + 1 == kStages.size();
    if (kIsDeepest || stages_ == kCount) wait_for_copies<kCount - 2>();
    if constexpr (!kIsDeepest) wait_for_oldest<kOption + 1>();
  }

  const Own& share_;
  int stages_;
  int writing_ = 0;  // The stage after it is the next to be read.
  // This thread's first vectors, in the pieces at input 0 and output 0.
  const char* x_;
  const char* weight_;
  int64_t weight_row_bytes_;
  bool has_row_of_x_;
  // The next piece to fetch.
  int tile_;  // Its first output.
  int input_;
  int output_in_tile_ = -Own::kOutputsInPiece;  // Negative for the piece of x.
};

}  // namespace solkern::cuda::gemv

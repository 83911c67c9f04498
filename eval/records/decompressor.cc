#include "records/decompressor.h"

#include <zstd.h>

#include "core/text.h"

namespace solkern::records {

bool is_compressed(std::string_view start) {
  return ZSTD_getFrameContentSize(start.data(), start.size()) != ZSTD_CONTENTSIZE_ERROR;
}

Decompressor::Decompressor(std::string bytes, Place place)
    : bytes_(std::move(bytes)),
      place_(std::move(place)),
      context_(ZSTD_createDCtx(), ZSTD_freeDCtx),
      piece_(ZSTD_DStreamOutSize(), '\0') {
  if (!context_) throw std::bad_alloc();
  size_t expanded = 0;
  while (std::max(expanded, bytes_.size()) <= kLargestExpansion) {
    const size_t more = next().size();
    if (more == 0) {
      position_ = 0;
      return;
    }
    expanded += more;
  }
  place_.fail(format_text(
      "a compressed file may expand to at most {} MiB; if you trust it, import the output of "
      "zstd -d",
      kLargestExpansion >> 20));
}

std::string_view Decompressor::next() {
  ZSTD_outBuffer output{piece_.data(), piece_.size(), 0};
  while (output.pos == 0 && (position_ < bytes_.size() || !is_between_frames_)) {
    ZSTD_inBuffer input{bytes_.data(), bytes_.size(), position_};
    const size_t wanted = ZSTD_decompressStream(context_.get(), &output, &input);
    if (ZSTD_isError(wanted) != 0) {
      place_.fail(format_text("it cannot be decompressed: {}", ZSTD_getErrorName(wanted)));
    }
    is_between_frames_ = wanted == 0;
    if (!is_between_frames_ && output.pos == 0 && input.pos == position_) {
      place_.fail("it cannot be decompressed: it is cut short");
    }
    position_ = input.pos;
  }
  return {piece_.data(), output.pos};
}

}  // namespace solkern::records

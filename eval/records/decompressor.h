// Expands a Zstandard file a piece at a time.
#pragma once

#include <memory>

#include "records/document.h"

struct ZSTD_DCtx_s;

namespace solkern::records {

// Of a compressed file, and of its content. KernelIndex's export expands to a tenth of it.
inline constexpr size_t kLargestExpansion = size_t{512} << 20;
// Enough of a file's start for is_compressed().
inline constexpr size_t kLongestFrameHeader = 18;

bool is_compressed(std::string_view start);

class Decompressor {
 public:
  // Fails if the file is damaged or expands past the limit. Expanding is far quicker than parsing,
  // so it expands everything once to find out.
  Decompressor(std::string bytes, Place place);

  // The result lasts until the next call, and is empty at the end.
  std::string_view next();

 private:
  std::string bytes_;
  Place place_;
  std::unique_ptr<ZSTD_DCtx_s, size_t (*)(ZSTD_DCtx_s*)> context_;
  std::string piece_;
  size_t position_ = 0;
  bool is_between_frames_ = true;
};

}  // namespace solkern::records

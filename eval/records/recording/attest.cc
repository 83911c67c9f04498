#include "records/recording/attest.h"

#include <algorithm>

#include "core/fail.h"
#include "records/listing.h"
#include "records/store_writer.h"

namespace solkern::records {
namespace {

void check_words(const char* what, const std::string& text, int64_t most) {
  if (!is_utf8(text)) fail_argument("the {} must be UTF-8 text", what);
  const int64_t characters =
      std::count_if(text.begin(), text.end(), [](char byte) { return (byte & 0xC0) != 0x80; });
  if (characters > most) {
    fail_argument("the {} may have at most {} characters, got {}", what, most, characters);
  }
}

}  // namespace

void attest(Store& store, Attestation& attestation) {
  // As for a manifest's description and authors.
  check_words("note", attestation.note, 2000);
  check_words("author", attestation.author, 200);
  if (attestation.note.find_first_not_of(" \t\r\n") == std::string::npos) {
    fail_argument("the note is empty");
  }
  attestation.at = time_now();
  StoreWriter writer(store);
  writer.add_hashed(Category::attestations, attestation_json(attestation));
  writer.commit();
}

}  // namespace solkern::records

// A run page of KernelIndex, saved as text.
#pragma once

#include "records/document.h"

namespace solkern::records {

struct Page {
  std::string_view record;  // The text from the record's opening brace on.
  Place record_place;
  // The page prints only the start of each.
  std::string digest;
  Place digest_place;
  std::string comparison_key;
  Place key_place;
  // What the page says and the record does not, such as the published rank.
  Json facts = Json::object();
};

// The result refers to `text`.
Page read_page(std::string_view text, const std::string& file);

}  // namespace solkern::records

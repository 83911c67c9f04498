// Run pages of KernelIndex, saved as text.
#pragma once

#include <memory>

#include "core/function_ref.h"
#include "records/document.h"

namespace solkern::records {

struct Page {
  std::unique_ptr<Document> record;
  // The page prints only the start of each.
  std::string digest;
  Place digest_place;
  std::string comparison_key;
  Place key_place;
  // What the page says and the record does not, such as the published rank.
  Json facts = Json::object();
};

// Calls `use` with each page of a file. Fails if something else that could be imported follows one.
void read_pages(std::string_view text, const Place& start, FunctionRef<void(const Page&)> use);

}  // namespace solkern::records

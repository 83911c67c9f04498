// A JSON object behind a checksum, which also covers what no digest does, such as titles. Each
// member has a line to itself, so that a reader parses only those that it needs.
#pragma once

#include <list>

#include "records/document.h"

namespace solkern::records {

std::string seal(const Json& members);

class Sealed {
 public:
  // Fails unless the checksum is right.
  Sealed(std::string bytes, Place place);

  // The result lasts as long as this object, and `name` must last as long.
  Field operator[](std::string_view name);
  Json members() const;

 private:
  std::string bytes_;
  Place place_;
  std::list<Document> parsed_;
};

}  // namespace solkern::records

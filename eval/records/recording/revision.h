#pragma once

namespace solkern::records {

// The sources that a program was built from.
struct Revision {
  const char* commit;  // Empty unless they are exactly a commit.
  const char* tree_digest;
  const char* compiler;
};

// revision.cmake defines it.
Revision built_revision();

}  // namespace solkern::records

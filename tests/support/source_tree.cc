#include "support/source_tree.h"

namespace solkern::test {

std::string source_path(const std::string& relative) { return SOLKERN_SOURCE_DIR "/" + relative; }

}  // namespace solkern::test

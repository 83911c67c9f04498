// Each family gives a decoding function for each of its opcodes.
#pragma once

#include <map>
#include <string_view>

#include "instructions/decoder.h"

namespace ptxsim {

using Family = std::map<std::string_view, Execute (*)(Decoder&)>;

// These two share opcodes, and the instruction's type decides.
Family integer_instructions();
Family float_instructions();

Family logic_instructions();
Family comparison_instructions();
Family conversion_instructions();
Family memory_instructions();
Family atomic_instructions();
Family async_copy_instructions();
Family collective_instructions();
Family matrix_instructions();
Family control_instructions();
Family cluster_instructions();
Family mbarrier_instructions();
Family warpgroup_instructions();
Family tensor_memory_instructions();

// Forms of other families' opcodes, after the modifier that marks them.
Execute bulk_copy(Decoder& decoder);
Execute cluster_barrier(Decoder& decoder);

}  // namespace ptxsim

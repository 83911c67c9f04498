#include <utility>

#include "core/context_state.h"

namespace solkern {

std::string_view version() { return SOLKERN_VERSION; }

Context::Context(std::unique_ptr<State> state) : state_(std::move(state)) {}
Context::Context(Context&&) noexcept = default;
Context& Context::operator=(Context&&) noexcept = default;
Context::~Context() = default;

Device Context::device() const { return state_->device; }

std::string_view Context::instruction_set() const { return state_->instruction_set; }

}  // namespace solkern

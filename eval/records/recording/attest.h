#pragma once

#include "records/store.h"

namespace solkern::records {

// Checks its text, dates it, and stores it beside the run, whose own file does not change.
void attest(Store& store, Attestation& attestation);

}  // namespace solkern::records

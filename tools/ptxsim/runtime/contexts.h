// The driver's contexts. There are PTXSIM_DEVICES devices, one by default. They share their memory,
// and exist so that a test can see on which of them a program creates a context.
#pragma once

#include <cuda.h>

namespace ptxsim {

int device_count();
// That of the thread's context, or 0 if it has none.
int current_device();
bool has_current_context();
// Creates the device's context if need be, and makes it the thread's.
void select_device(int device);
// As the runtime does in any call that needs a context.
inline void require_context() { select_device(current_device()); }

CUresult get_current_context(CUcontext* context);
CUresult set_current_context(CUcontext context);

}  // namespace ptxsim

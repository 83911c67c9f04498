// Stands in for CUPTI. Every flush gives a hold and then a call of three activities, out of order.
#include <cupti.h>

#include <cstring>

namespace {

CUpti_BuffersCallbackRequestFunc request_buffer;
CUpti_BuffersCallbackCompleteFunc complete_buffer;
constexpr size_t kRecordBytes = 512;

template <class Record>
void append(uint8_t* buffer, size_t& used, CUpti_ActivityKind kind, uint64_t start, uint64_t end) {
  Record record{};
  record.kind = kind;
  record.start = start;
  record.end = end;
  std::memcpy(buffer + used, &record, sizeof(record));
  used += kRecordBytes;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility push(default)

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  request_buffer = request;
  complete_buffer = complete;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind) { return CUPTI_SUCCESS; }
CUptiResult cuptiActivityDisable(CUpti_ActivityKind) { return CUPTI_SUCCESS; }

CUptiResult cuptiActivityFlushAll(uint32_t) {
  uint8_t* buffer = nullptr;
  size_t size = 0;
  size_t most_records = 0;
  request_buffer(&buffer, &size, &most_records);
  size_t used = 0;
  append<CUpti_ActivityKernel10>(buffer, used, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, 3000, 8000);
  append<CUpti_ActivityKernel10>(buffer, used, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, 100, 900);
  append<CUpti_ActivityKernel10>(buffer, used, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, 2000, 8500);
  append<CUpti_ActivityMemset4>(buffer, used, CUPTI_ACTIVITY_KIND_MEMSET, 1000, 1500);
  complete_buffer(nullptr, 0, buffer, size, used);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t used, CUpti_Activity** record) {
  uint8_t* next = *record == nullptr ? buffer : reinterpret_cast<uint8_t*>(*record) + kRecordBytes;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return next < buffer + used ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

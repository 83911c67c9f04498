// Multi-head attention with an online softmax. The score matrix is never stored.
#pragma once

#include "cpu/activations.h"
#include "cpu/linear.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

// Queries, keys or values as [head][token][head size], so that a head is one stretch of memory.
class HeadRows {
 public:
  HeadRows(Arena& arena, int64_t max_tokens, int64_t max_width)
      // Tiles read a little past the last row.
      : values_(arena.take<float>(max_tokens + kTileRows, max_width)) {}

  // Fills it with a layer's output.
  void project(const LinearEngine& engine, const Activations& input, const Linear& layer,
               int64_t heads);

  int64_t heads() const { return heads_; }
  int64_t head_size() const { return head_size_; }
  float* row(int64_t head, int64_t token) const {
    return values_ + (head * tokens_ + token) * head_size_;
  }

 private:
  float* values_;
  int64_t heads_ = 0;
  int64_t head_size_ = 0;
  int64_t tokens_ = 0;
};

struct AttentionProblem {
  const HeadRows& q;
  const HeadRows& k;
  const HeadRows& v;
  int64_t items;
  int64_t queries;  // In each item.
  int64_t keys;
  Matrix key_mask;            // [items, keys], or null.
  const Activations& output;  // Its float32 rows, [items · queries][heads · head size].
};

struct AttentionLimits {
  int64_t keys;
  int64_t head_size;
  bool allows_int16;
};

class AttentionHead;

class AttentionEngine {
 public:
  AttentionEngine(Arena& arena, int threads, const AttentionLimits& limits);

  void attend(const AttentionProblem& problem) const;

 private:
  int threads_;
  Replicas<AttentionHead, AttentionLimits> heads_;
};

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

// Where an output's errors are: its worst element, and their share along each axis.
#pragma once

#include <string>
#include <vector>

#include "problems/compare.h"

namespace solkern::eval {

// A way to number an output's elements: their index along `axis`, over `divisor`, modulo `size`.
struct Coordinate {
  std::string name;
  int axis;
  int64_t size;
  int64_t divisor = 1;
};

class ErrorMap {
 public:
  ErrorMap(const Tensor& actual, const Expected& expected, const Tolerance& tolerance,
           std::vector<Coordinate> coordinates);

  const WorstElement& worst() const { return worst_; }
  // For each coordinate along which a part has nearly all of the errors: "heads 3 to 5 of 16".
  std::vector<std::string> places() const;
  // Describes the slice with the largest relative L2 error, if that is above the bound. Single
  // columns are not judged.
  std::string slice_above(double bound) const;

 private:
  // All elements that share one value of a coordinate.
  struct Slice {
    bool is_compared = false;
    double not_finite = 0;
    double squared_error = 0;
    double squared_norm = 0;
  };

  void add(const std::vector<int64_t>& index, double x, double ref, double excess);
  std::string place_along(size_t coordinate) const;

  std::vector<Coordinate> coordinates_;
  int last_axis_;
  std::vector<std::vector<Slice>> slices_;  // By coordinate.
  bool has_not_finite_ = false;
  WorstElement worst_{};
  double worst_excess_ = -1;
};

}  // namespace solkern::eval

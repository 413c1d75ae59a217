#pragma once

#include "runtime/base/fail.hpp"

namespace poprt::compiler::onnx {

/// Limits how often one loop or recurrent layer is unrolled, together with all that are nested in it.
class Unrolling {
 public:
  static constexpr int64_t kMostForChip = 16384;

  explicit Unrolling(int64_t limit) : limit_(limit) {}

  /// Lives while one of them is unrolled.
  class Scope {
   public:
    explicit Scope(Unrolling& all) : all_(all) {
      if (all_.depth_++ == 0) all_.copies_ = 0;
    }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { --all_.depth_; }

    void count(int64_t copies) {
      all_.copies_ += copies;
      if (all_.copies_ <= all_.limit_) return;
      fail("it would be unrolled past the limit of {} trips and steps, nested ones included{}", all_.limit_,
           all_.limit_ < kMostForChip ? formatted("; with --ipu_version, the limit is {}", kMostForChip) : "");
    }

   private:
    Unrolling& all_;
  };

 private:
  int64_t limit_;
  int64_t copies_ = 0;
  int depth_ = 0;
};

}  // namespace poprt::compiler::onnx

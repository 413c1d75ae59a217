#pragma once

#include <utility>

namespace poprt {

/// Gives a variable back the value that it has now, however the scope ends.
template <typename T>
class Restorer {
 public:
  explicit Restorer(T& variable) : variable_(variable), saved_(variable) {}
  Restorer(const Restorer&) = delete;
  Restorer& operator=(const Restorer&) = delete;
  ~Restorer() { variable_ = std::move(saved_); }

 private:
  T& variable_;
  T saved_;
};

}  // namespace poprt

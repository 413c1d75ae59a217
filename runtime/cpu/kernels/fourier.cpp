// Fourier transforms of any length in n log n: Stockham's mixed-radix algorithm where the length has only small
// factors, and otherwise Bluestein's, which writes the transform as a convolution of a length that has.
//
// Several signals go through at once, as the lanes of an array [points, lanes], so that every inner loop is a vector
// one.
#include <algorithm>
#include <bit>
#include <complex>
#include <limits>
#include <memory>
#include <numbers>

#include "runtime/base/parallel.hpp"
#include "runtime/cpu/kernels/prepare.hpp"

namespace poprt::kernels {
namespace {

/// Complex numbers, with the real parts apart from the imaginary ones.
template <typename T>
struct SplitComplex {
  T* real;
  T* imaginary;

  SplitComplex operator+(int64_t offset) const { return {real + offset, imaginary + offset}; }
  std::complex<T> operator[](int64_t index) const { return {real[index], imaginary[index]}; }
  void set(int64_t index, std::complex<T> value) const {
    real[index] = value.real();
    imaginary[index] = value.imag();
  }
};

/// std::complex's own product tests each result for NaN, which keeps a loop from being vectorised.
template <typename T>
std::complex<T> times(std::complex<T> a, std::complex<T> b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

/// exp(-2 pi i * numerator / denominator)
template <typename T>
std::complex<T> rootOfUnity(int64_t numerator, int64_t denominator) {
  return std::complex<T>(std::polar(1.0, -2 * std::numbers::pi * (numerator % denominator) / denominator));
}

/// The radices of the passes. Their product falls short of the length if that has a large prime factor.
Shape radicesOf(int64_t length) {
  Shape radices;
  for (const int64_t radix : {4, 2, 3, 5, 7, 11, 13}) {
    for (; length % radix == 0; length /= radix) radices.push_back(radix);
  }
  return radices;
}

template <typename T>
class Stockham {
 public:
  explicit Stockham(int64_t length) : length_(length), radices_(radicesOf(length)) {
    roots_.reserve(length);
    for (int64_t power = 0; power < length; ++power) roots_.push_back(rootOfUnity<T>(power, length));
  }

  int64_t length() const { return length_; }

  /// Each pass goes from one array to the other, and then swaps the two. So `data` ends up with the transforms.
  void transform(SplitComplex<T>& data, SplitComplex<T>& spare, int64_t lanes) const {
    for (int64_t done = 1; const int64_t radix : radices_) {
      const int64_t groups = length_ / done / radix;
      const int64_t run = done * lanes;
      for (int64_t group = 0; group < groups; ++group) {
        for (int64_t output = 0; output < radix; ++output) {
          const SplitComplex<T> sums = spare + (group * radix + output) * run;
          std::fill_n(sums.real, run, T{0});
          std::fill_n(sums.imaginary, run, T{0});
          // The butterfly's root and the twiddle factor are one root, whose power grows by a step with each input.
          const int64_t step = output * (length_ / radix);
          for (int64_t input = 0, power = output * group * done; input < radix; ++input, power += step) {
            if (power >= length_) power -= length_;
            addScaled(sums, data + (input * groups + group) * run, roots_[power], run);
          }
        }
      }
      std::swap(data, spare);
      done *= radix;
    }
  }

 private:
  static void addScaled(SplitComplex<T> sums, SplitComplex<T> terms, std::complex<T> factor, int64_t count) {
    for (int64_t index = 0; index < count; ++index) sums.set(index, sums[index] + times(terms[index], factor));
  }

  int64_t length_;
  Shape radices_;
  std::vector<std::complex<T>> roots_;
};

template <typename T>
class FourierPlan {
 public:
  FourierPlan(int64_t length, bool inverse)
      : length_(length),
        inverse_(inverse),
        passes_(program::product(radicesOf(length)) == length
                    ? length
                    : static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * length - 1)))) {
    if (passes_.length() != length) prepareBluestein();
  }

  int64_t scratchElements(int64_t lanes) const { return 4 * passes_.length() * lanes; }

  /// Swapping the real and imaginary parts, on the way in and out, turns a forward transform into an inverse one.
  void run(const T* signals, T* spectra, int64_t lanes, T* scratch) const {
    const int64_t plane = passes_.length() * lanes;
    SplitComplex<T> data{scratch, scratch + plane};
    SplitComplex<T> spare = data + 2 * plane;
    const int64_t real = inverse_ ? 1 : 0;
    const auto forEachPoint = [&](const auto& visit) {
      for (int64_t lane = 0; lane < lanes; ++lane) {
        for (int64_t point = 0; point < length_; ++point) visit(2 * (lane * length_ + point), point * lanes + lane);
      }
    };
    forEachPoint(
        [&](int64_t outer, int64_t inner) { data.set(inner, {signals[outer + real], signals[outer + 1 - real]}); });
    if (chirp_.empty()) {
      passes_.transform(data, spare, lanes);
    } else {
      convolveWithChirp(data, spare, lanes);
    }
    forEachPoint([&](int64_t outer, int64_t inner) {
      spectra[outer + real] = data.real[inner];
      spectra[outer + 1 - real] = data.imaginary[inner];
    });
  }

 private:
  // Since 2jk = j^2 + k^2 - (k - j)^2, a transform is chirp * ((chirp * signal) convolved with the chirp's conjugate).
  void prepareBluestein() {
    const int64_t padded = passes_.length();
    std::vector<T> memory(scratchElements(1));
    SplitComplex<T> filter{memory.data(), memory.data() + padded};
    SplitComplex<T> spare = filter + 2 * padded;
    for (int64_t point = 0; point < length_; ++point) {
      chirp_.push_back(rootOfUnity<T>(point * point, 2 * length_));
      for (const int64_t position : {point, (padded - point) % padded}) filter.set(position, std::conj(chirp_.back()));
    }
    passes_.transform(filter, spare, 1);
    for (int64_t point = 0; point < padded; ++point) filterSpectrum_.push_back(filter[point] / static_cast<T>(padded));
  }

  void convolveWithChirp(SplitComplex<T>& data, SplitComplex<T>& spare, int64_t lanes) const {
    const auto multiplyBy = [&](const std::vector<std::complex<T>>& factors) {
      for (int64_t index = 0; const std::complex<T> factor : factors) {
        for (int64_t lane = 0; lane < lanes; ++lane, ++index) data.set(index, times(data[index], factor));
      }
    };
    multiplyBy(chirp_);
    for (T* part : {data.real, data.imaginary})
      std::fill(part + length_ * lanes, part + passes_.length() * lanes, T{0});
    passes_.transform(data, spare, lanes);
    multiplyBy(filterSpectrum_);
    std::swap(data.real, data.imaginary);
    passes_.transform(data, spare, lanes);
    std::swap(data.real, data.imaginary);
    multiplyBy(chirp_);
  }

  int64_t length_;
  bool inverse_;
  Stockham<T> passes_;
  std::vector<std::complex<T>> chirp_;  // Both are empty unless Bluestein's algorithm is needed.
  std::vector<std::complex<T>> filterSpectrum_;
};

/// Exporters spell a bin's phase as atan(imaginary / real), plus pi if the real part is negative and the imaginary one
/// above 0, and less pi if it is not. At an imaginary part of exactly 0, that gives -pi where the trained model had pi,
/// or divides 0 by 0. Such models work only because other runtimes leave rounding noise there, unless the length is a
/// power of two. So for a real signal that is not silent, we leave the least noise that gives the right phase.
template <typename T>
void keepPhasesDefined(std::span<const std::complex<T>> signal, std::span<std::complex<T>> spectrum) {
  const auto isReal = [](std::complex<T> x) { return x.imag() == 0; };
  if (!std::ranges::all_of(signal, isReal) || std::ranges::count(signal, T{0}) == std::ssize(signal)) return;
  for (std::size_t index = 0; std::complex<T>& bin : spectrum) {
    const bool isOwnMirror = 2 * index++ % spectrum.size() == 0;  // Its imaginary part is 0 but for rounding.
    if (bin.real() <= 0 && (isReal(bin) || isOwnMirror)) bin.imag(std::numeric_limits<T>::min());
  }
}

template <typename T>
Kernel prepareFourier(int64_t signals, int64_t length, bool inverse) {
  constexpr int64_t kMostLanes = 16;
  constexpr int64_t kMostPointsAtOnce = 1 << 16;  // Long signals go one by one, which bounds the scratch memory.
  const int64_t lanes = std::clamp<int64_t>(kMostPointsAtOnce / length, 1, std::min(signals, kMostLanes));
  const auto plan = std::make_shared<const FourierPlan<T>>(length, inverse);
  const auto run = [=](const Buffers& buffers) {
    base::parallelForRanges(signals, lanes, [&](int64_t begin, int64_t end, int worker) {
      const int64_t offset = 2 * begin * length;
      plan->run(buffers.operand<T>(0) + offset, buffers.result<T>() + offset, end - begin, buffers.scratch<T>(worker));
      if (inverse || std::has_single_bit(static_cast<uint64_t>(length))) return;
      for (int64_t start = begin * length; start < end * length; start += length) {
        keepPhasesDefined<T>({buffers.operand<std::complex<T>>(0) + start, static_cast<std::size_t>(length)},
                             {buffers.result<std::complex<T>>() + start, static_cast<std::size_t>(length)});
      }
    });
  };
  return {run, plan->scratchElements(lanes) * static_cast<int64_t>(sizeof(T))};
}

}  // namespace

Kernel prepare(const program::Fourier& fourier, OperandTypes /*operands*/, const TensorType& result) {
  const auto prepareFor = result.element == DataType::F64 ? prepareFourier<double> : prepareFourier<float>;
  return prepareFor(result.countBefore(result.rank() - 2), result.dim(-2), fourier.inverse);
}

}  // namespace poprt::kernels

// The primitives of language models that generate: weights of a few bits, rotary positions, and a cache of keys and
// values. They take only float32 activations.
#pragma once

#include <string_view>

#include "runtime/program/control.hpp"

namespace poprt::program {

/// (left [..., K], codes, scales, optional zeros) -> [..., columns]. A weight is (code - zero) * scale, and each column
/// has a scale and a zero for each block of K. The default zero is the middle code.
///
/// The weights lie in panels of 16 columns. The uint8 codes are [panels, words, 16, 4], where a word of 4 bytes holds a
/// column's next 4 or 8 codes, the first in its lowest bits. The scales and the float32 zeros are [panels, blocks, 16].
/// The scales are float32, or uint16 with the upper halves of those.
struct BlockMatMul {
  static constexpr std::string_view kName = "block_matmul";
  int64_t bits = 4;  // Or 8.
  int64_t blockSize = 32;
  int64_t columns = 0;
  bool mayRoundLeft = false;  // To 8 bits, with a scale for each 32 elements, so that the products are of integers.

  void describe(auto& attribute) {
    attribute("bits", bits);
    attribute("block_size", blockSize);
    attribute("columns", columns);
    attribute("may_round_left", mayRoundLeft);
  }
  TensorType infer(OperandTypes operands) const;
};

/// (x [B, S, H, D], int64 positions [B, S], cosines [P, R], sines [P, R]): turns R pairs of each head's first 2R
/// elements by the angles of its token's position. A position that the tables lack fails.
struct Rotate {
  static constexpr std::string_view kName = "rotate";
  bool interleaved = false;  // A pair is two neighbours, and not elements R apart.

  void describe(auto& attribute) { attribute("interleaved", interleaved); }
  TensorType infer(OperandTypes operands) const;
};

/// (past [B, H, P, D], tokens [B, S, H, D], int64 starts [B]) -> [B, H, length, D]: each row's past up to its start,
/// then the tokens, then zeros.
///
/// Unlike any other result, it may lie where the past does, if their shapes agree. Then only the tokens are written.
struct ExtendCache {
  static constexpr std::string_view kName = "extend_cache";
  Size length;

  void describe(auto& attribute) { attribute("length", length); }
  TensorType infer(OperandTypes operands) const;
};

/// (query [B, S, H, D], keys [B, G, T, D], values [B, G, T, D], int64 starts [B]) -> [B, S, H, D]. Each H / G
/// neighbouring heads share their keys. A row's query i is its token `start + i`, and sees the keys up to that one.
struct CachedAttention {
  static constexpr std::string_view kName = "cached_attention";
  float scale = 1;
  float softcap = 0;   // If it is positive, a score becomes softcap * tanh(score / softcap).
  int64_t window = 0;  // If it is positive, a query sees only this many keys, its own included.

  void describe(auto& attribute) {
    attribute("scale", scale);
    attribute("softcap", softcap);
    attribute("window", window);
  }
  TensorType infer(OperandTypes operands) const;
};

}  // namespace poprt::program

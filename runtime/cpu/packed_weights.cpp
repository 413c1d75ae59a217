#include "runtime/cpu/packed_weights.hpp"

#include "runtime/cpu/kernels/kernel.hpp"

namespace poprt::cpu {

using popef::io::Bytes;
using program::Copy;
using program::DataType;
using program::Shape;
using program::TensorType;
using program::View;

Bytes unpackWeights(const popef::TensorReader& blob, const TensorType& plain) {
  const TensorType stored = TensorType::from(blob.info.tensorInfo());
  checkType(stored);
  Bytes bytes = Bytes::borrow(blob.data(), blob.size());
  if (blob.info.tensorInfo() == plain.blobInfo() || plain.count() == 0) return bytes;
  if (stored.element != plain.element || stored.rank() < 3 || stored.count() == 0 || plain.rank() < 2) {
    fail("the data for '{}' is not {}", blob.info.name(), toString(plain));
  }
  if (stored.element == DataType::S8) {  // [panels, quads, 16, 4] -> [quads * 4, panels * 16] -> [depth, columns]
    if (stored.rank() != 4 || plain.rank() != 2) fail("the data for '{}' is not {}", blob.info.name(), toString(plain));
    const Bytes padded =
        kernels::evaluate(Copy{View::transposed(stored.shape, Shape{1, 3, 0, 2})}, {&stored, 1}, {&bytes, 1});
    return kernels::evaluate(Copy{{plain.shape, {stored.dim(0) * stored.dim(2), 1}}}, {&stored, 1}, {&padded, 1});
  }
  // [groups, panels, depth, 16] -> [depth, groups, panels * 16] -> [depth, groups, columns]
  const int64_t groups = stored.countBefore(stored.rank() - 3);
  const View rows = View::transposed({groups, stored.dim(-3), stored.dim(-2), stored.dim(-1)}, Shape{2, 0, 1, 3});
  const Bytes padded = kernels::evaluate(Copy{rows}, {&stored, 1}, {&bytes, 1});
  View columns =
      View::whole({stored.dim(-2), groups, stored.dim(-3) * stored.dim(-1)}).slice(2, 0, plain.dim(-1) / groups);
  if (program::product(columns.shape) != plain.count())
    fail("the data for '{}' is not {}", blob.info.name(), toString(plain));
  return kernels::evaluate(Copy{columns}, {&stored, 1}, {&padded, 1});
}

}  // namespace poprt::cpu

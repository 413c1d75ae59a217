#include "runtime/simulator/tile_machine.hpp"

#include "tests/support/tensors.hpp"

namespace poprt::test {
namespace {

using namespace simulator;  // NOLINT(google-build-using-namespace)

class Machine : public testing::Test {
 protected:
  void SetUp() override { machine.write(3, {16, 1}, values.evaluate().span()); }

  Compute negateOn(TileId tile, Buffer operand) const {
    const Codelet negate{Elementwise{parseExpression("negate(0)")}, {values.type()}, values.type()};
    return {{{tile, std::make_shared<Codelet>(negate), {operand}, {64, 9}}}};
  }

  const Array values = floats({2}, {1, 2});
  const Chip chip{targetNamed("ipu21"), {}};
  TileMachine machine{chip, {1000}};
};

TEST_F(Machine, ATileReadsOnlyWhatItWasSent) {
  EXPECT_ERROR(machine.run(negateOn(4, {16, 1})), "tile 4 reads address 16, which it was never sent");
  machine.run(Exchange{1, 2, {{4, 1471}}, {{3, 0, 16, 4, 4, 2, 4, -4}}});
  EXPECT_ERROR(machine.run(negateOn(4, {0, 1})), "another buffer");
  machine.run(negateOn(1471, {0, 2}));
  const auto result = machine.read(1471, {64, 9}, 8);
  EXPECT_TRUE(isClose({values.type(), popef::io::Bytes::borrow(result.data(), 8)}, floats({2}, {-2, -1})));
}

TEST_F(Machine, ATileEndsAt624KibLessItsCode) {
  constexpr Address kLast = 624 * 1024 - 1000 - 8;
  EXPECT_NO_THROW(machine.run(Exchange{1, 2, {{7}}, {{3, 0, 16, kLast, 8}}}));
  EXPECT_ERROR(machine.run(Exchange{1, 2, {{7}}, {{3, 0, 16, kLast + 1, 8}}}), "Out of memory on tile 7");
  EXPECT_ERROR(machine.run(Exchange{1, 2, {{1472}}, {{3, 0, 16, 0, 8}}}), "no tile 1472");
}

}  // namespace
}  // namespace poprt::test

#include "runtime/program/program.hpp"

#include "runtime/program/attributes.hpp"
#include "runtime/program/migration.hpp"
#include "tests/support/tensors.hpp"

namespace poprt::test {
namespace {

Program sampleProgram() {
  const TensorType matrix{DataType::F32, {4, 4}};
  const MatMul matMul{.epilogue = {.low = 0.1F, .activation = Opcode::kGelu}};
  return {.tensors = {{matrix}, {matrix, "w"}, {matrix}},
          .steps = {{"layer", matMul, {0, 1}, 2}},
          .inputs = {0},
          .outputs = {2}};
}

Program read(const std::string& bytes) {
  return deserialize(popef::io::Bytes::copyOf(bytes.data(), bytes.size()).span());
}

TEST(Program, SurvivesSerialization) {
  const Program program = read(serialize(sampleProgram()));
  EXPECT_EQ(std::get<MatMul>(program.steps.at(0).primitive).epilogue,
            (Epilogue{.low = 0.1F, .activation = Opcode::kGelu}));
  EXPECT_EQ(program.tensors.at(1).constant, "w");
  EXPECT_EQ(serialize(program), serialize(sampleProgram()));
}

TEST(Program, RefusesWhatWouldTouchOtherMemory) {
  const auto complaint = [](auto corrupt) {
    Program program = sampleProgram();
    corrupt(program);
    return errorFrom([&] { read(serialize(program)); });
  };
  EXPECT_THAT(complaint([](Program& p) { p.steps[0].result = 0; }), HasSubstr("tensor 0 is written twice"));
  EXPECT_THAT(complaint([](Program& p) { p.steps[0].operands[0] = 2; }), HasSubstr("read before it is written"));
  EXPECT_THAT(complaint([](Program& p) { p.tensors[2].type.shape = {4, 2}; }), HasSubstr("wrong type"));
  EXPECT_THAT(complaint([](Program& p) { p.steps[0].result = 1; }), HasSubstr("writes to a constant"));
  EXPECT_THAT(complaint([](Program& p) { p.outputs = {3}; }), HasSubstr("no tensor 3"));
  EXPECT_THAT(complaint([](Program& p) { p.steps[0] = {"far", Copy{{{4, 4}, {4, 1}, 1}}, {0}, 2}; }),
              HasSubstr("step 'far': the view reaches outside"));
}

TEST(Program, RefusesOrVerifiesDamagedBytes) {
  Random random;
  const std::string bytes = serialize(sampleProgram());
  int refused = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    std::string damaged = bytes;
    damaged[random.between(0, std::ssize(bytes) - 1)] = static_cast<char>(random.between(0, 255));
    refused += errorFrom<Error>([&] { read(damaged); }) == "(no error)" ? 0 : 1;
  }
  EXPECT_GT(refused, 1000);
}

// The input's place is used again by the second result, so the last reshape is of that.
TEST(Migration, FindsTheReshapesOfVersion1ByTheirOffsets) {
  const auto at = [](int64_t offset, const Shape& shape) {
    return Tensor{{DataType::F32, shape}, std::nullopt, offset};
  };
  Program program{.tensors = {at(0, {4, 4}), at(0, {16}), at(64, {16}), at(0, {16}), at(0, {2, 8})},
                  .steps = {{"first", Softmax(), {1}, 2}, {"second", Softmax(), {2}, 3}},
                  .inputs = {0},
                  .outputs = {4}};
  migrate(program, 1);
  verify(program);
  EXPECT_EQ(program.tensors[1].reshapes, 0);
  EXPECT_EQ(program.tensors[4].reshapes, 3);
  EXPECT_ERROR(migrate(program, kProgramVersion + 1), "upgrade");
}

TEST(Attributes, RefusesWhatItDoesNotKnow) {
  const auto make = [](const char* name, const Attribute& attribute) { makePrimitive(name, {&attribute, 1}); };
  EXPECT_ERROR(make("teleport", {"axis", "1"}), "unknown primitive 'teleport'");
  EXPECT_ERROR(make("concat", {"colour", "1"}), "concat has no attribute 'colour'");
  EXPECT_ERROR(make("concat", {"axis", "1.5"}), "'1.5' is not a number");
  EXPECT_ERROR(make("elementwise", {"expression", "frobnicate(0)"}), "unknown operation 'frobnicate'");
}

}  // namespace
}  // namespace poprt::test

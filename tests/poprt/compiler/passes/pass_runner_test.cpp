#include "poprt/compiler/passes/pass_runner.hpp"

#include "tests/support/models.hpp"

namespace poprt::test {
namespace {

std::string logOfCompiling(const std::string& graph, logging::Level level = logging::Level::Debug) {
  std::string log;
  logging::setSink([&](logging::Level, const std::string& message) { log += message + '\n'; });
  logging::setLogLevel(level);
  Compiler::compile(onnxModel(graph), {}, {.ipuVersion = "cpu"});
  logging::setLogLevel(logging::Level::Warn);
  logging::setSink(nullptr);
  return log;
}

std::string attentionReturning(const std::string& outputs) {
  return "g (float[4,4] q, float[4,4] k, float[4,4] v) => (" + outputs +
         ") { s = MatMul(q, k) w = Softmax(s) y = MatMul(w, v) }";
}

TEST(Decline, ANearMissNamesThePassTheNodeAndTheReason) {
  const std::string returnsWeights = attentionReturning("float[4,4] y, float[4,4] w");
  EXPECT_THAT(logOfCompiling(returnsWeights),
              HasSubstr("fuseAttention declined node 'y': its attention weights are used elsewhere too\n"));
  EXPECT_THAT(logOfCompiling(returnsWeights, logging::Level::Info), Not(HasSubstr("declined")));

  EXPECT_THAT(logOfCompiling("g (float[4,4] x) => (float[4,4] p, float[4,4] y) { p = MatMul(x, x) y = Relu(p) }"),
              AllOf(HasSubstr("fuseEpilogues declined node 'y': the product is used elsewhere too"),
                    HasSubstr("cpu::packWeights declined node 'p': its right operand depends on the request")));
  EXPECT_THAT(logOfCompiling("g (float[4] x) => (float[3] y) <int64[3] i = {0, 1, 3}> { y = Gather(x, i) }"),
              HasSubstr("simplifyGathers declined node 'y': its indices are not evenly spaced"));
}

TEST(Decline, AMatchAndAnUnrelatedNodeSayNothing) {
  EXPECT_THAT(logOfCompiling(attentionReturning("float[4,4] y")),
              AllOf(HasSubstr("nodes after fuseAttention"), Not(HasSubstr("declined"))));
}

}  // namespace
}  // namespace poprt::test

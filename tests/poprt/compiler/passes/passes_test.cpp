// outlineAfter also checks that each pass leaves the values as they were.
#include "poprt/compiler/passes/passes.hpp"

#include "tests/support/graphs.hpp"

namespace poprt::test {
namespace {

using namespace compiler::passes;  // NOLINT(google-build-using-namespace)

TEST(SimplifyGathers, TakesEvenlySpacedIndicesOnly) {
  const auto gatherOf = [](const std::string& indices) {
    return outlineAfter(simplifyGathers, "%x = input : float32[2,6]\n%i = constant " + indices +
                                             "\n%y = gather(%x, %i) axis=1\noutput %y");
  };
  EXPECT_EQ(gatherOf("{-1,3,1} : int64[3]"), "copy");
  EXPECT_EQ(gatherOf("{2} : int32[]"), "copy reshape");
  EXPECT_EQ(gatherOf("{0,1,3} : int64[3]"), "gather");
}

TEST(Fusions, DoNotMergeConstantsThatWouldOverflow) {
  EXPECT_EQ(outlineAfter(fuseLayerNorm, R"(
    %x = input : float16[2,2]
    %scale = constant {300,300} : float16[2]
    %bias = constant {0,0} : float16[2]
    %norm = layer_norm(%x, %scale, %bias) epsilon=1
    %y = multiply(%norm, %scale)
    output %y "y")"),
            "layer_norm multiply");
  EXPECT_EQ(outlineAfter(fuseEpilogues, R"(
    %x = input : float16[1,1]
    %c = constant {40000} : float16[1,1]
    %product = matmul(%x, %c)
    %once = add(%product, %c)
    %y = add(%once, %c)
    output %y "y")"),
            "matmul+bias add");
  EXPECT_EQ(outlineAfter(fuseEpilogues, R"(
    %x = input : float32[1,1]
    %w = constant {1e35} : float32[1,1]
    %c = constant {1e5} : float32[]
    %product = matmul(%x, %w)
    %y = multiply(%product, %c)
    output %y "y")"),
            "matmul multiply");
}

const std::string kScores = R"(
  %q = input : float32[2,3,5,4]
  %k = input : float32[2,3,4,7]
  %v = input : float32[2,3,7,6]
  %mask = input : float32[2,1,1,7]
  %c = constant {0.5} : float32[]
  %scaledQ = multiply(%c, %q)
  %product = matmul(%scaledQ, %k)
  %scores = divide(%product, %c)
)";

TEST(FuseAttention, TakesScalesMaskAndNanGuard) {
  EXPECT_EQ(outlineAfter(fuseAttention, kScores + R"(
    %masked = add(%mask, %scores)
    %weights = softmax(%masked)
    %zero = constant {0} : float32[]
    %nan = is_nan(%weights)
    %guarded = select(%nan, %zero, %weights)
    %y = matmul(%guarded, %v)
    output %y)"),
            "copy copy copy attention copy");
}

TEST(FuseAttention, LeavesWeightsThatAreReturned) {
  EXPECT_THAT(outlineAfter(fuseAttention, kScores + "%w = softmax(%scores)\n%y = matmul(%w, %v)\noutput %y\noutput %w"),
              Not(HasSubstr("attention")));
}

TEST(FuseAttention, LeavesValuesThatBroadcast) {
  EXPECT_THAT(outlineAfter(fuseAttention, kScores + R"(
    %shared = input : float32[2,1,7,6]
    %w = softmax(%scores)
    %y = matmul(%w, %shared)
    output %y)"),
              Not(HasSubstr("attention")));
}

const std::string kTransposed = R"(
  %x = input : float32[2,3,4]
  %t = copy(%x) shape=[2,4,3] strides=[12,1,4]
)";

TEST(SinkTransposes, CancelsThemAcrossOtherNodes) {
  EXPECT_EQ(outlineAfter(sinkTransposes, kTransposed + R"(
    %bias = constant : float32[4,1]
    %zero = constant {0} : float32[]
    %sum = add(%t, %bias)
    %both = concat(%sum, %t) axis=1
    %padded = pad(%both, %zero) before=[0,0,1] after=[0,0,1]
    %mean = reduce(%padded) reduction=mean axis=2
    %centred = subtract(%padded, %mean)
    %back = copy(%centred) shape=[2,5,8] strides=[40,1,5]
    output %back)"),
            "add concat pad reduce subtract");
}

TEST(SinkTransposes, DoesNotTransposeAnotherLargeOperand) {
  EXPECT_EQ(outlineAfter(sinkTransposes, kTransposed + "%z = input : float32[2,4,3]\n%y = add(%t, %z)\noutput %y"),
            "copy add");
}

std::string spelledOutNorm(int axis) {
  return formatted(R"(
    %x = input : float32[8,8]
    %epsilon = constant {{0.1}} : float32[]
    %scale = constant : float32[8]
    %mean = reduce(%x) reduction=mean axis={0}
    %centred = subtract(%x, %mean)
    %squares = multiply(%centred, %centred)
    %variance = reduce(%squares) reduction=mean axis={0}
    %offset = add(%variance, %epsilon)
    %deviation = sqrt(%offset)
    %standard = divide(%centred, %deviation)
    %shifted = add(%standard, %scale)
    %y = multiply(%scale, %shifted)
    output %y)",
                   axis);
}

TEST(FuseLayerNorm, TakesTheLastAxisOnly) {
  EXPECT_EQ(outlineAfter(fuseLayerNorm, spelledOutNorm(1)), "layer_norm");
  EXPECT_THAT(outlineAfter(fuseLayerNorm, spelledOutNorm(0)), Not(HasSubstr("layer_norm")));
}

TEST(FuseGelu, FindsTheHalfAnywhereButChecksTheConstants) {
  const auto after = [](const std::string& root, const std::string& product) {
    return outlineAfter(fuseGelu, R"(
      %x = input : float32[9]
      %one = constant {1} : float32[]
      %half = constant {0.5} : float32[]
      %root = constant {)" + root + R"(} : float32[]
      %scaled = divide(%x, %root)
      %erf = erf(%scaled)
      %gate = add(%erf, %one)
      )" + product + "\noutput %y");
  };
  EXPECT_EQ(after("1.4142135", "%p = multiply(%x, %gate)\n%y = multiply(%p, %half)"), "gelu");
  EXPECT_EQ(after("1.4142135", "%p = multiply(%half, %x)\n%y = multiply(%p, %gate)"), "gelu");
  EXPECT_EQ(after("1.4142135", "%p = multiply(%gate, %half)\n%y = multiply(%p, %x)"), "gelu");
  EXPECT_THAT(after("1.41", "%p = multiply(%x, %gate)\n%y = multiply(%p, %half)"), Not(HasSubstr("gelu")));
}

std::string afterProduct(const std::string& rest) {
  return outlineAfter(fuseEpilogues, R"(
    %x = input : float32[1,4,4]
    %w = constant : float32[1,4,4]
    %columns = constant : float32[4]
    %rows = constant : float32[4,1]
    %zero = constant {0} : float32[]
    %low = constant {-0.5} : float32[]
    %p = convolution(%x, %w) size=[1] strides=[1] dilations=[1] pad_before=[0] pad_after=[0]
    )" + rest + "\noutput %y");
}

TEST(FuseEpilogues, TakesBatchNormResidualAndActivation) {
  EXPECT_EQ(afterProduct(R"(
    %biased = add(%p, %columns)
    %scaled = multiply(%biased, %columns)
    %shifted = add(%columns, %scaled)
    %sum = add(%x, %shifted)
    %relu = max(%sum, %zero)
    %y = gelu(%relu))"),
            "convolution+bias+residual+clamp+gelu");
}

TEST(FuseEpilogues, KeepsTheOrderOfOperations) {
  EXPECT_EQ(afterProduct("%r = max(%p, %zero)\n%y = add(%r, %x)"), "convolution+clamp add");
  EXPECT_EQ(afterProduct("%r = add(%p, %x)\n%y = multiply(%r, %columns)"), "convolution+residual multiply");
  EXPECT_EQ(afterProduct("%r = tanh(%p)\n%y = max(%r, %zero)"), "convolution+tanh max");
  EXPECT_EQ(afterProduct("%r = max(%p, %zero)\n%y = min(%r, %low)"), "convolution+clamp");
}

TEST(FuseEpilogues, LeavesWhatIsNotPerColumnOrIsUsedElsewhere) {
  EXPECT_EQ(afterProduct("%huge = constant {1e38} : float32[]\n%y = multiply(%p, %huge)"), "convolution multiply");
  EXPECT_EQ(afterProduct("%y = add(%p, %rows)"), "convolution add");
  EXPECT_EQ(afterProduct("%y = max(%p, %zero)\noutput %p"), "convolution max");
}

TEST(FuseElementwise, MergesChainsAndDiamonds) {
  const std::string diamond = R"(
    %x = input : float32[3,4]
    %row = input : float32[4]
    %small = exp(%row)
    %a = add(%x, %small)
    %b = sigmoid(%a)
    %y = multiply(%a, %b)
    output %y)";
  EXPECT_EQ(outlineAfter(fuseElementwise, diamond), "exp add+sigmoid+multiply");
  EXPECT_EQ(outlineAfter(fuseElementwise, diamond + "\noutput %a"), "exp add sigmoid+multiply");
}

TEST(FuseElementwise, SplitsAChainThatIsTooLong) {
  std::string text = "%0 = input : float32[5]\n";
  for (int step = 1; step <= 70; ++step) text += formatted("%{} = sin(%{})\n", step, step - 1);
  EXPECT_EQ(std::ranges::count(outlineAfter(fuseElementwise, text + "output %70"), ' '), 2);
}

}  // namespace
}  // namespace poprt::test

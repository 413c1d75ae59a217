#include "poprt/compiler/cpu/split_batches.hpp"

#include "tests/support/graphs.hpp"

namespace poprt::test {
namespace {

/// An image takes 512 KiB, so two go at a time. `middle` makes %m from %b.
int convolutionsAfterSplitting(int batch, const std::string& middle) {
  const std::string window = "size=[1,1] strides=[1,1] dilations=[1,1] pad_before=[0,0] pad_after=[0,0]";
  const std::string outline = outlineAfter(compiler::cpu::splitBatches, formatted(R"(
    %x = input : float32[{0},2,256,256]
    %scale = input : float32[{0},1,1,1]
    %w = constant : float32[1,1,2,2]
    %t = copy(%x) shape=[{0},256,256,2] strides=[131072,256,1,65536]
    %a = convolution(%t, %w) {1}
    %b = convolution(%a, %w) {1}
    {2}
    %c = convolution(%m, %w, %t) residual=true {1}
    %y = convolution(%c, %w) {1}
    output %y
    output %a)",
                                                                                  batch, window, middle));
  int count = 0;
  for (std::size_t at = 0; (at = outline.find("convolution", at)) != std::string::npos; ++at) ++count;
  return count;
}

TEST(SplitBatches, TakesLargeImagesAFewAtATime) {
  EXPECT_EQ(convolutionsAfterSplitting(5, "%m = multiply(%b, %scale)"), 3 * 4);
  EXPECT_EQ(convolutionsAfterSplitting(4, "%r = reduce(%b) reduction=max axis=1 axis_count=2\n%m = subtract(%b, %r)"),
            2 * 4);
  EXPECT_EQ(convolutionsAfterSplitting(2, "%m = multiply(%b, %scale)"), 4);
}

TEST(SplitBatches, StopsAtWhatMixesTheImages) {
  EXPECT_EQ(convolutionsAfterSplitting(4, "%r = reduce(%b) reduction=max\n%m = subtract(%b, %r)"), 4);
  EXPECT_EQ(convolutionsAfterSplitting(4, "%m = copy(%b) shape=[4,256,256,2] strides=[-131072,512,2,1] offset=393216"),
            4);
}

}  // namespace
}  // namespace poprt::test

// Large inputs are read where they lie, large outputs are written where they go, and a stream's cache stays in place.
#include <cstring>
#include <numeric>

#include "tests/support/models.hpp"

namespace poprt::test {
namespace {

constexpr int64_t kLargeCount = 1 << 14;

TEST(LargeTensors, MayBeMisalignedOrOverlap) {
  runtime::ModelRunner runner(
      Compiler::compile(onnxModel(R"(g (float[n] x) => (float[n] y, float[n] z, float[n] same) <int64 zero = {0}> {
    y = Neg(x)  z = CumSum<reverse = 1>(y, zero)  same = Identity(x) })"),
                        {}));
  std::vector<float> x(kLargeCount);
  std::iota(x.begin(), x.end(), 0.0F);
  const runtime::OutputTensors first = runner.run({{"x", {{kLargeCount}, x}}});
  EXPECT_EQ(first.at("same").toVector<float>(), x);
  EXPECT_EQ(first.at("y").toVector<float>().back(), 1 - kLargeCount);

  const uint64_t bytes = kLargeCount * sizeof(float);
  std::vector<char> odd(bytes + 1);
  std::memcpy(odd.data() + 1, x.data(), bytes);
  const auto misaligned = runner.run({{"x", {{DataType::F32, {kLargeCount}}, {odd.data() + 1, bytes}}}});
  const auto overlapping = runner.run({{"x", {{kLargeCount}, x}}}, {{"y", {x.data(), bytes}}});
  for (const auto& [name, expected] : first) {
    EXPECT_EQ(misaligned.at(name).toVector<float>(), expected.toVector<float>());
    EXPECT_EQ(overlapping.at(name).toVector<float>(), expected.toVector<float>());
  }
}

TEST(LargeTensors, ReuseOnlyMemoryThatHasBeenLetGo) {
  auto runner = std::make_unique<runtime::ModelRunner>(
      Compiler::compile(onnxModel("g (float[n] x) => (float[n] y) { y = Neg(x) }"), {}));
  const auto run = [&](float value) {
    return runner->run({{"x", {{kLargeCount}, std::vector(kLargeCount, value)}}}).at("y");
  };
  const runtime::HostTensor kept = run(1);
  const void* const dropped = run(2).memory.data.get();
  const runtime::HostTensor later = run(3);
  runner.reset();
  EXPECT_EQ(later.memory.data.get(), dropped);
  EXPECT_EQ(kept.toVector<float>(), std::vector(kLargeCount, -1.0F));
}

TEST(LargeTensors, AStreamAppendsToItsCacheInPlace) {
  runtime::ModelRunner runner(Compiler::compile(onnxModel(R"(
    g (float[1,s,8] x, float[1,1,p,8] keys, float[1,1,p,8] values, int32[1] last, float[t] mask) => (float[1,s,8] y, float[1,1,t,8] k, float[1,1,t,8] v) {
      size = Size(mask)  total = Cast<to = 6>(size)
      y, k, v = com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1>(x, x, x, keys, values, last, total) })"),
                                                {}));
  const std::vector<float> room(kLargeCount);
  const runtime::HostTensorView empty({1, 1, kLargeCount / 8, 8}, room);
  runtime::Stream stream = runner.openStream({{"k", "keys"}, {"v", "values"}}, {{"keys", empty}, {"values", empty}});
  const std::vector<float> nothing;
  runtime::OutputTensors passed = {{"k", runtime::HostTensor::copyOf({{1, 1, 0, 8}, nothing})}};
  passed["v"] = passed["k"];
  std::vector<const void*> places;
  runtime::OutputTensors snapshot;
  for (int32_t token = 0; token < 5; ++token) {
    const std::vector<float> x(8, 0.1F * static_cast<float>(token + 1));
    const std::vector last = {token};
    const std::vector<float> mask(token + 1);
    runtime::InputTensors inputs = {{"x", {{1, 1, 8}, x}}, {"last", {{1}, last}}, {"mask", {{token + 1}, mask}}};
    const std::vector<float> streamed = stream.run(inputs).at("y").toVector<float>();
    inputs.insert({{"keys", passed.at("k")}, {"values", passed.at("v")}});
    passed = runner.run(inputs);
    EXPECT_EQ(streamed, passed.at("y").toVector<float>());
    places.push_back(stream.getState().at("keys").memory.data.get());
    if (token == 2) snapshot = stream.getState();
  }
  EXPECT_THAT(places, ElementsAre(places[0], places[0], places[0], Not(places[0]), places[3]));
  EXPECT_EQ(snapshot.at("keys").toVector<float>()[std::size_t{3} * 8], 0);
}

}  // namespace
}  // namespace poprt::test

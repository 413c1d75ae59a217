#include "runtime/base/text.hpp"

#include "tests/poprt/server/mock_service.hpp"
#include "tests/support/trials.hpp"

namespace poprt::test {
namespace {

class Requests : public testing::Test {
 protected:
  server::HttpReply post(const std::string& model, const std::string& json, const std::string& binary = "") {
    return service.overHttp({.method = "POST",
                             .target = "/v2/models/" + model + "/infer",
                             .inferenceHeaderLength = binary.empty() ? "" : std::to_string(json.size())},
                            json + binary);
  }

  /// The answer's "data", or the whole error.
  std::string echo(const std::string& type, int64_t count, const std::string& data) {
    return dataIn(post(type, formatted(R"({{"inputs":[{{"data":{},"name":"x","shape":[1,{}],"datatype":"{}"}}]}})",
                                       data, count, type)));
  }
  static std::string dataIn(const server::HttpReply& reply) {
    const std::size_t start = reply.body.find(R"("data":)") + 7;
    return reply.status == 200 ? reply.body.substr(start, reply.body.size() - start - 3) : reply.body;
  }

  MockService service;
};

TEST_F(Requests, ValuesAreKeptOrRefused) {
  EXPECT_EQ(echo("FP32", 7, R"([[1, -0, 0.1], [NaN, -Infinity, "Infinity", "NaN"]])"),
            R"([1.0,-0.0,0.1,"NaN","-Infinity","Infinity","NaN"])");
  EXPECT_EQ(echo("UINT64", 2, "[18446744073709551615, 3.0]"), "[18446744073709551615,3]");
  EXPECT_EQ(echo("FP16", 2, "[65504, 0.1]"), "[65504.0,0.099975586]");
  EXPECT_EQ(echo("BF16", 1, "[257]"), "[256.0]");
  EXPECT_EQ(echo("BOOL", 3, "[true, 0, 1]"), "[true,false,true]");
  EXPECT_EQ(echo("BYTES", 3, R"(["a\"\n\u0000", "", "\u00e9"])"), R"(["a\"\n\u0000","","é"])");
  EXPECT_EQ(echo("INT8", 0, "[]"), "[]");
  for (const auto& [type, data] : {std::pair("INT8", "[128]"),
                                   {"INT8", "[1.5]"},
                                   {"INT8", "[NaN]"},
                                   {"INT8", "[true]"},
                                   {"UINT64", "[-1]"},
                                   {"UINT64", "[18446744073709551616]"},
                                   {"FP32", "[1e39]"},
                                   {"FP16", "[70000]"},
                                   {"FP32", R"(["1"])"},
                                   {"BOOL", "[2]"},
                                   {"BYTES", "[1]"}})
    EXPECT_THAT(echo(type, 1, data), HasSubstr(formatted("input 'x': element 0 is not a value of {}", type))) << data;
  EXPECT_THAT(echo("FP32", 1, "[null]"), HasSubstr("null"));
  EXPECT_THAT(echo("FP32", 1, "[{}]"), HasSubstr("object"));
  EXPECT_THAT(echo("FP32", 1'000'000'000, "[1]"), HasSubstr("it has 1 elements"));
  EXPECT_THAT(echo("FP32", -1, "[1]"), HasSubstr("negative"));
  EXPECT_THAT(echo("FP32", 1, std::string(1000, '[')), HasSubstr("too deep"));
}

TEST_F(Requests, EveryFloatSurvivesJson) {
  Random random;
  for (const auto& [type, size] : {std::pair("FP32", 4), {"FP64", 8}}) {
    constexpr int kCount = 2000;
    std::string bytes;
    for (int byte = 0; byte < kCount * size; ++byte)
      bytes += static_cast<char>(random.between(0, 255) & (byte % size == size - 1 ? 0xfe : 0xff));  // No NaN.
    const std::string data = dataIn(post(
        type,
        formatted(
            R"({{"inputs":[{{"name":"x","shape":[1,{}],"datatype":"{}","parameters":{{"binary_data_size":{}}}}}]}})",
            kCount, type, bytes.size()),
        bytes));
    const server::HttpReply back = post(
        type,
        formatted(
            R"({{"parameters":{{"binary_data_output":true}},"inputs":[{{"name":"x","shape":[1,{}],"datatype":"{}","data":{}}}]}})",
            kCount, type, data));
    EXPECT_TRUE(back.body.ends_with(bytes)) << back.body.substr(0, 200);
  }
}

TEST_F(Requests, DamagedOnesAreTheClientsFault) {
  const std::string json =
      R"({"id":"a","parameters":{"priority":1,"sequence_id":7,"sequence_start":true},"outputs":[{"name":"y"}],
    "inputs":[{"name":"x","shape":[1,2],"datatype":"FP32","data":[[1,2]]}]})";
  inference::ModelInferRequest message;
  message.set_model_name("BYTES");
  inference::InferTensor& input = *message.add_inputs();
  input.set_name("x");
  input.set_datatype("BYTES");
  input.add_shape(1);
  input.add_shape(1);
  message.add_raw_input_contents(std::string("\2\0\0\0hi", 6));
  ASSERT_EQ(dataIn(post("sum", json)), "[1.0,2.0]");
  ASSERT_THAT(std::get<std::string>(service.overGrpc("ModelInfer", message.SerializeAsString())), HasSubstr("hi"));

  Random random;
  const auto damaged = [&](std::string text) {
    const std::string piece = text.substr(random.between(0, std::ssize(text) - 1), random.between(0, 12));
    return text.replace(random.between(0, std::ssize(text) - 1), random.between(0, 4), piece);
  };
  for (int trial = 0; trial < trialsOf(3000); ++trial) {
    const std::string body = damaged(json);
    EXPECT_THAT(post("sum", body).status, testing::AnyOf(200, 400)) << body;
    const auto answer = service.overGrpc("ModelInfer", damaged(message.SerializeAsString()));
    if (const auto* refusal = std::get_if<server::Refusal>(&answer)) {
      EXPECT_THAT(refusal->status(), testing::AnyOf(server::Status::kInvalid, server::Status::kNotFound));
    }
  }
}

TEST_F(Requests, AMessageThatSwellsIsRefused) {
  std::string emptyInputs;
  for (int count = 0; count < 400'000; ++count) emptyInputs.append("\x2a\0", 2);
  EXPECT_EQ(std::get<server::Refusal>(service.overGrpc("ModelInfer", emptyInputs)).status(), server::Status::kTooLarge);
  EXPECT_THAT(post("FP32", R"({"a":[)" + join(std::vector<std::string>(300'000, "0"), ",") + "]}").body,
              HasSubstr("more than"));
}

}  // namespace
}  // namespace poprt::test

#include "tests/support/models.hpp"

#include <onnx/defs/parser.h>

#include "runtime/program/narrow_types.hpp"

namespace poprt::test {
namespace {

onnx::ModelProto parse(const std::string& graph, int opset) {
  const std::string text = formatted(R"(<ir_version: 10, opset_import: ["" : {}, "local" : 1]> {})", opset, graph);
  onnx::ModelProto model;
  const auto status = onnx::OnnxParser::Parse(model, text.c_str());
  if (!status.IsOK()) throw std::logic_error(status.ErrorMessage());
  return model;
}

}  // namespace

std::string onnxModel(const std::string& graph, int opset) { return parse(graph, opset).SerializeAsString(); }

std::string modelWithExternalData(const std::map<std::string, std::string>& keys) {
  onnx::ModelProto model = parse("g (float[4] x) => (float[4] y) <float[4] w = {0, 0, 0, 0}> { y = Add(x, w) }", 18);
  onnx::TensorProto& weights = *model.mutable_graph()->mutable_initializer(0);
  weights.clear_float_data();
  weights.set_data_location(onnx::TensorProto::EXTERNAL);
  for (const auto& [key, value] : keys) {
    onnx::StringStringEntryProto& entry = *weights.add_external_data();
    entry.set_key(key);
    entry.set_value(value);
  }
  return model.SerializeAsString();
}

std::string modelWithRawWeights(const std::vector<float>& weights) {
  onnx::ModelProto model =
      parse(formatted("g (float[{}] x) => (float[?] y) <float[1] w = {{0}}> {{ y = Add(x, w) }}", weights.size()), 18);
  onnx::TensorProto& tensor = *model.mutable_graph()->mutable_initializer(0);
  tensor.clear_float_data();
  tensor.set_dims(0, std::ssize(weights));
  tensor.set_raw_data(weights.data(), weights.size() * sizeof(float));
  return model.SerializeAsString();
}

std::vector<Array> execute(runtime::BaseRunner& runner, const std::vector<Array>& inputs) {
  std::vector<popef::io::Bytes> inputBytes;
  runtime::InputMemoryView inputViews;
  for (const runtime::InputDesc& desc : runner.getExecuteInputs()) {
    const Array& input = inputs.at(inputBytes.size());
    EXPECT_EQ(toString(input.type()), toString(TensorType{desc.dataType, desc.shape}));
    const auto packed = popef::io::allocate(desc.sizeInBytes);
    packElements(input.type(), input.evaluate().data(), packed.get());
    const popef::io::Bytes& bytes = inputBytes.emplace_back(packed, desc.sizeInBytes);
    inputViews[desc.name] = {bytes.data(), bytes.size()};
  }
  std::vector<runtime::TensorMemory> memory;
  runtime::OutputMemoryView outputViews;
  for (const runtime::OutputDesc& desc : runner.getExecuteOutputs())
    outputViews[desc.name] = memory.emplace_back(desc.sizeInBytes).getView();
  runner.execute(inputViews, outputViews);
  std::vector<Array> outputs;
  for (const runtime::OutputDesc& desc : runner.getExecuteOutputs())
    outputs.push_back(fromRawBytes({desc.dataType, desc.shape}, outputViews[desc.name].data));
  return outputs;
}

std::vector<Array> runShaped(runtime::ModelRunner& runner, const std::vector<Array>& inputs) {
  std::vector<std::string> bytes;
  bytes.reserve(inputs.size());
  runtime::InputTensors tensors;
  for (const runtime::InputDesc& desc : runner.getExecuteInputs()) {
    const Array& input = inputs.at(bytes.size());
    std::string& own = bytes.emplace_back(input.type().info().sizeInBytes(), '\0');
    packElements(input.type(), input.evaluate().data(), own.data());
    tensors[desc.name] = {input.type().info(), {own.data(), own.size()}};
  }
  const runtime::OutputTensors outputs = runner.run(tensors);
  std::vector<Array> results;
  for (const runtime::OutputDesc& desc : runner.getExecuteOutputs()) {
    const runtime::HostTensor& output = outputs.at(desc.name);
    results.push_back(fromRawBytes(TensorType::from(output.info), output.memory.data.get()));
  }
  return results;
}

runtime::ModelRunner runnerOn(const char* simulator, const std::shared_ptr<Executable>& executable) {
  struct Setting {
    ~Setting() { unsetenv("POPRT_SIMULATOR"); }
  } const setting;
  setenv("POPRT_SIMULATOR", simulator, 1);
  return {executable};
}

std::array<std::vector<Array>, 2> runOnBothSimulators(const std::shared_ptr<Executable>& executable,
                                                      const std::vector<Array>& inputs) {
  runtime::ModelRunner fast = runnerOn("fast", executable);
  runtime::ModelRunner tiles = runnerOn("tiles", executable);
  std::array outputs = {execute(fast, inputs), execute(tiles, inputs)};
  EXPECT_EQ(tiles.getStatistics().simulatedCycles, fast.getStatistics().simulatedCycles);
  return outputs;
}

std::vector<Array> compileAndRun(const std::string& model, const std::vector<Array>& inputs,
                                 const CompilerOptions& options, const std::vector<std::string>& outputs) {
  runtime::ModelRunner runner(Compiler::compile(model, outputs, options));
  return execute(runner, inputs);
}

}  // namespace poprt::test

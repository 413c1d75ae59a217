// Speaks phonemes with a Piper voice, into a WAV file. The model decides how long the speech is.
//
//   ./bazelw run //examples:speech -- "$(tools/python tools/fetch_models.py piper)" "$PWD/hello.wav" ["həlˈoʊ wˈɜːld."]
//
// `espeak-ng -q --ipa TEXT` gives the phonemes of a text.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <fstream>

#include <nlohmann/json.hpp>

#include "poprt/compiler/compiler.hpp"
#include "poprt/runtime/model_runner.hpp"

namespace {

/// A voice's settings lie beside its model.
nlohmann::json readVoice(const std::string& model) {
  std::ifstream file(model + ".json");
  if (!file) throw std::runtime_error("cannot read the voice's settings, " + model + ".json");
  return nlohmann::json::parse(file);
}

/// Piper wants a mark at each end, and a pause after each phoneme.
std::vector<int64_t> idsOf(std::string_view phonemes, const std::map<std::string, std::vector<int64_t>>& table) {
  std::vector<int64_t> ids;
  const auto add = [&](const std::string& symbol) { std::ranges::copy(table.at(symbol), std::back_inserter(ids)); };
  add("^");
  add("_");
  while (!phonemes.empty()) {
    const auto next = std::ranges::find_if(table, [&](const auto& entry) { return phonemes.starts_with(entry.first); });
    if (next == table.end())
      throw std::runtime_error("the voice has no phoneme for the start of '" + std::string(phonemes) + "'");
    add(next->first);
    add("_");
    phonemes.remove_prefix(next->first.size());
  }
  add("$");
  return ids;
}

/// One channel of 16 bits.
void writeWav(const std::string& path, const std::vector<float>& samples, uint32_t rate) {
  std::ofstream file(path, std::ios::binary);
  const auto put = [&](auto... numbers) {
    (file.write(reinterpret_cast<const char*>(&numbers), sizeof(numbers)), ...);
  };
  const auto bytes = static_cast<uint32_t>(samples.size() * sizeof(int16_t));
  file << "RIFF";
  put(36 + bytes);
  file << "WAVEfmt ";
  put(uint32_t{16}, /*format=*/uint16_t{1}, /*channels=*/uint16_t{1}, rate, 2 * rate, uint16_t{2},
      /*bits=*/uint16_t{16});
  file << "data";
  put(bytes);
  for (const float sample : samples)
    put(static_cast<int16_t>(std::lround(std::clamp(sample, -1.0F, 1.0F) * INT16_MAX)));
  if (!file.flush()) throw std::runtime_error("cannot write " + path);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3 && argc != 4) throw std::runtime_error("usage: speech VOICE.onnx OUTPUT.wav [PHONEMES]");
  const nlohmann::json voice = readVoice(argv[1]);
  const std::vector<int64_t> ids =
      idsOf(argc == 4 ? argv[3] : "həlˈoʊ, ðɪs ɪz pˈɑːp ˌɑːɹtˈiː.", voice.at("phoneme_id_map"));
  const std::vector<int64_t> length = {std::ssize(ids)};
  const nlohmann::json& settings = voice.at("inference");
  const std::vector<float> scales = {settings.at("noise_scale"), settings.at("length_scale"), settings.at("noise_w")};
  const std::vector<int64_t> speaker = {0};

  poprt::runtime::ModelRunner runner(poprt::compiler::Compiler::compile(argv[1], {}));
  poprt::runtime::InputTensors inputs = {
      {"input", {{1, length[0]}, ids}}, {"input_lengths", {{1}, length}}, {"scales", {{3}, scales}}};
  if (voice.value("num_speakers", 1) > 1) inputs["sid"] = {{1}, speaker};
  const std::vector<float> samples = runner.run(inputs).at("output").toVector<float>();

  const uint32_t rate = voice.at("audio").at("sample_rate");
  writeWav(argv[2], samples, rate);
  std::printf("%s: %.2f seconds\n", argv[2], static_cast<double>(samples.size()) / rate);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

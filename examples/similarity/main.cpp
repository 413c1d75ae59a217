// Embeds sentences with MiniLM through a PackRunner, and ranks them by their similarity to the first.
//
//   ./bazelw run //examples:similarity -- "$(tools/python tools/fetch_models.py minilm)" [QUERY SENTENCE ...]
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <filesystem>
#include <numeric>

#include "poprt/compiler/compiler.hpp"
#include "poprt/runtime/pack_runner.hpp"
#include "word_pieces.hpp"

namespace {

struct Sentence {
  std::string text;
  std::vector<int64_t> ids;
  std::vector<float> tokens;
  std::shared_future<poprt::runtime::TensorMemoryView> done;

  /// The mean of the tokens, with a length of 1.
  std::vector<float> embedding() const {
    done.get();
    std::vector<float> sum(tokens.size() / ids.size());
    for (std::size_t index = 0; index < tokens.size(); ++index) sum[index % sum.size()] += tokens[index];
    const float norm = std::sqrt(std::inner_product(sum.begin(), sum.end(), sum.begin(), 0.0F));
    for (float& value : sum) value /= norm;
    return sum;
  }
};

void rank(const std::filesystem::path& model, const std::vector<std::string>& texts) {
  constexpr int64_t kLongest = 128;
  const WordPieces tokenizer(model.parent_path() / "vocab.txt");
  const std::vector<int64_t> ones(kLongest, 1);
  const std::vector<int64_t> zeros(kLongest, 0);
  std::vector<Sentence> sentences(texts.size());

  poprt::compiler::CompilerOptions options;
  options.dimensions = {{"batch_size", 4}, {"sequence_length", kLongest}};
  options.pack = true;
  poprt::runtime::PackRunner runner(poprt::compiler::Compiler::compile(model, {}, options),
                                    poprt::runtime::PackRunnerConfig(/*timeoutInMicroSeconds=*/1000));

  for (std::size_t index = 0; index < texts.size(); ++index) {
    Sentence& sentence = sentences[index] = {texts[index], tokenizer.encode(texts[index])};
    const std::size_t bytes = sentence.ids.size() * sizeof(int64_t);
    const poprt::runtime::OutputDesc output = runner.getRequestOutputs(std::ssize(sentence.ids)).at(0);
    sentence.tokens.resize(output.sizeInBytes / sizeof(float));
    sentence.done = runner
                        .executeAsync({{"input_ids", {sentence.ids.data(), bytes}},
                                       {"attention_mask", {ones.data(), bytes}},
                                       {"token_type_ids", {zeros.data(), bytes}}},
                                      {{output.name, {sentence.tokens.data(), sentence.tokens.size() * sizeof(float)}}})
                        .at(output.name);
  }

  const std::vector<float> query = sentences.front().embedding();
  std::vector<std::pair<float, std::string>> ranking;
  ranking.reserve(sentences.size());
  for (const Sentence& sentence : sentences) {
    ranking.emplace_back(std::inner_product(query.begin(), query.end(), sentence.embedding().begin(), 0.0F),
                         sentence.text);
  }
  std::ranges::sort(ranking, std::greater());
  for (const auto& [similarity, text] : ranking) std::printf("%6.3f  %s\n", similarity, text.c_str());
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2) throw std::runtime_error("usage: similarity MINILM.onnx [QUERY SENTENCE ...]");
  std::vector<std::string> texts(argv + 2, argv + argc);
  if (texts.empty()) {
    texts = {"How do I bake bread?",
             "The train to Lyon leaves at noon.",
             "Knead the dough, let it rise, and put the loaf in a hot oven.",
             "Interest rates rose again.",
             "A recipe for sourdough.",
             "She cooks pasta on Sundays."};
  }
  rank(argv[1], texts);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

#pragma once

#include <cctype>
#include <cstdint>
#include <fstream>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <vector>

/// BERT's uncased tokenizer, for ASCII text. It neither folds the case of other letters nor strips their accents.
class WordPieces {
 public:
  explicit WordPieces(const std::string& vocabulary) {
    std::ifstream file(vocabulary);
    int64_t id = 0;
    for (std::string piece; std::getline(file, piece);) ids_[piece] = id++;
    if (ids_.count("[CLS]") + ids_.count("[SEP]") + ids_.count("[UNK]") < 3)
      throw std::runtime_error("'" + vocabulary + "' is not a BERT vocabulary");
  }

  std::vector<int64_t> encode(const std::string& text) const {
    std::vector<int64_t> tokens = {ids_.at("[CLS]")};
    std::string word;
    for (const char character : text + ' ') {
      const auto code = static_cast<unsigned char>(character);
      if (std::isspace(code) == 0 && std::ispunct(code) == 0) {
        word += static_cast<char>(std::tolower(code));
        continue;
      }
      append(word, tokens);
      if (std::ispunct(code) != 0) append({character}, tokens);
      word.clear();
    }
    tokens.push_back(ids_.at("[SEP]"));
    return tokens;
  }

 private:
  /// Takes the longest known piece each time.
  void append(const std::string& word, std::vector<int64_t>& tokens) const {
    const std::size_t before = tokens.size();
    for (std::size_t start = 0, size = 0; start < word.size(); start += size) {
      const auto piece = [&] { return (start > 0 ? "##" : "") + word.substr(start, size); };
      for (size = word.size() - start; size > 0 && !ids_.contains(piece());) --size;
      if (size == 0) {
        tokens.resize(before);
        return tokens.push_back(ids_.at("[UNK]"));
      }
      tokens.push_back(ids_.at(piece()));
    }
  }

  std::unordered_map<std::string, int64_t> ids_;
};

#include "poprt/cli/formats/npy.hpp"

#include "poprt/error.hpp"
#include "tests/support/basics.hpp"

namespace poprt::test {
namespace {

using namespace std::string_literals;

std::string npyFile(const std::string& header, const std::string& data) {
  return "\x93NUMPY\x01\x00"s + static_cast<char>(header.size()) + '\0' + header + data;
}

cli::formats::Array parse(const std::string& file) {
  return cli::formats::parseNpy(popef::io::Bytes::copyOf(file.data(), file.size()));
}

TEST(Npy, ReadsEitherOrderAndEitherEndianness) {
  // Each element is two letters, so the expected order can be read off.
  const auto read = [](const std::string& descr, const std::string& fortran, const std::string& data) {
    const cli::formats::Array array =
        parse(npyFile("{'descr': '" + descr + "', 'fortran_order': " + fortran + ", 'shape': (2, 3), }  \n", data));
    EXPECT_EQ(toString(array.info), "int16[2,3]");
    return std::string(array.data.text());
  };
  EXPECT_EQ(read("<i2", "False", "aAbBcCdDeEfF"), "aAbBcCdDeEfF");
  EXPECT_EQ(read(">i2", "False", "AaBbCcDdEeFf"), "aAbBcCdDeEfF");
  EXPECT_EQ(read("<i2", "True", "aAdDbBeEcCfF"), "aAbBcCdDeEfF");
  EXPECT_EQ(read(">i2", "True", "AaDdBbEeCcFf"), "aAbBcCdDeEfF");
}

TEST(Npy, ReadsOtherWritersHeaders) {
  const std::string header = R"({"shape":(1L,),"fortran_order":False,"descr":"u1"})";
  EXPECT_EQ(toString(parse(npyFile(header, "x")).info), "uint8[1]");
  EXPECT_EQ(parse("\x93NUMPY\x02\x00"s + static_cast<char>(header.size()) + "\0\0\0"s + header + "x").data.text(), "x");
}

TEST(Npy, WritesWhatNumPyDoes) {
  std::ostringstream out;
  cli::formats::writeNpy({{popef::DataType::BOOL, {2}}, popef::io::Bytes::borrow("\1\0", 2)}, out);
  std::string header = "{'descr': '|b1', 'fortran_order': False, 'shape': (2,), }";
  header.resize(117, ' ');
  EXPECT_EQ(out.str(), npyFile(header + '\n', "\1\0"s));
}

TEST(Npy, NamesWhatIsWrong) {
  const auto fileOf = [](const std::string& descr, const std::string& shape, const std::string& data) {
    return npyFile("{'descr': " + descr + ", 'fortran_order': False, 'shape': " + shape + "}", data);
  };
  EXPECT_ERROR(parse(fileOf("'<c8'", "()", "12345678")), "element type '<c8'");
  EXPECT_ERROR(parse(fileOf("[('a', '<f4')]", "()", "1234")), "records");
  EXPECT_ERROR(parse(fileOf("'<f4'", "(-1,)", "")), "negative");
  EXPECT_ERROR(parse(fileOf("'<f4'", "(99999999999, 99999999999)", "")), "past the limit");
  EXPECT_ERROR(parse(fileOf("'<f4'", "()", "12345")), "1 bytes more");
  EXPECT_ERROR(parse("PK\3\4"), ".npz");

  const std::string whole = fileOf("'>f4'", "(2, 1)", "12345678");
  for (std::size_t size = 0; size < whole.size(); ++size) EXPECT_THROW(parse(whole.substr(0, size)), Error);
  Random random;
  for (int trial = 0; trial < 3000; ++trial) {
    std::string damaged = whole;
    damaged[random.between(0, std::ssize(whole) - 1)] = static_cast<char>(random.between(0, 127));
    errorFrom<Error>([&] { EXPECT_EQ(parse(damaged).data.size(), 8); });
  }
}

}  // namespace
}  // namespace poprt::test

#include <xxhash.h>

#include <cstring>

#include "popef/Model.hpp"
#include "popef/Writer.hpp"
#include "tests/support/basics.hpp"

namespace popef {
namespace {

using namespace poprt::test;  // NOLINT(google-build-using-namespace)

TensorDataInfo weightsInfo(const std::string& executable) {
  TensorDataInfo info;
  info.setName("w");
  info.setExecutable(executable);
  info.setTensorInfo({DataType::U8, {2, 3}});
  return info;
}

std::string archiveOf(const auto& fill) {
  std::ostringstream out;
  Writer writer(out);
  fill(writer);
  writer.close();
  return out.str();
}

std::string sampleArchive(const std::string& name = "net") {
  return archiveOf([&](Writer& writer) {
    Metadata metadata;
    metadata.setExecutable(name);
    metadata.setDeviceIterations(4);
    Anchor& anchor = metadata.anchors().emplace_back();
    anchor.setName("x");
    anchor.setHandle("h2d_x");
    anchor.setTensorInfo({DataType::BF16, {1, 7}});
    anchor.setType(TensorType::INPUT);
    writer.write(metadata);
    writer.createExecutable(name)->stream << "code of " << name;
    writer.createTensorData(weightsInfo(name))->stream << "abcdef";
    writer.createOpaqueBlob("note", name)->stream << "hello";
  });
}

std::shared_ptr<Reader> read(const std::string& archive) {
  auto reader = std::make_shared<Reader>();
  reader->parseStream(std::make_shared<std::istringstream>(archive));
  for (const TensorReader& tensor : reader->tensors()) tensor.verifyChecksum();
  return reader;
}

std::string textOf(const BlobReader& blob) {
  return (std::ostringstream() << blob.getStandaloneDataStream()->rdbuf()).str();
}

/// Sets a 32-bit field of the 64-byte header at `header`, as a later release might, with a valid checksum.
void rewriteField(std::string& archive, std::size_t header, std::size_t field, uint32_t value) {
  std::memcpy(&archive[header + field], &value, sizeof(value));
  const uint64_t checksum = XXH3_64bits(&archive[header], 56);
  std::memcpy(&archive[header + 56], &checksum, sizeof(checksum));
}

TEST(Archive, GivesBackWhatWasWritten) {
  const auto model = ModelBuilder(read(sampleArchive())).createModel();
  EXPECT_EQ(model->name(), "net");
  EXPECT_EQ(model->metadata.deviceIterations(), 4);
  const Anchor& anchor = model->metadata.anchors().at(0);
  EXPECT_EQ(anchor.handle(), "h2d_x");
  EXPECT_EQ(anchor.type(), TensorType::INPUT);
  EXPECT_EQ(toString(anchor.tensorInfo()), "bfloat16[1,7]");
  EXPECT_EQ(textOf(model->executable), "code of net");
  EXPECT_EQ(textOf(model->opaques.at(0)), "hello");
  EXPECT_EQ(textOf(model->tensors.at(0)), "abcdef");
  EXPECT_EQ(reinterpret_cast<uintptr_t>(model->tensors[0].data()) % 64, 0);
}

TEST(Archive, BlobStreamsSeek) {
  const auto stream = read(sampleArchive())->tensors().at(0).getStandaloneDataStream();
  EXPECT_EQ(stream->seekg(-2, std::ios::end).get(), 'e');
  EXPECT_EQ(stream->tellg(), 5);
  EXPECT_TRUE(stream->seekg(7).fail());
}

TEST(Archive, RefusesEveryTruncation) {
  const std::string archive = sampleArchive();
  EXPECT_ERROR(read(""), "empty");
  for (std::size_t size = 1; size < archive.size(); ++size) EXPECT_ERROR(read(archive.substr(0, size)), "truncated");
}

TEST(Archive, RefusesEveryFlippedBit) {
  const std::string archive = sampleArchive();
  for (std::size_t bit = 0; bit < 8 * archive.size(); ++bit) {
    std::string damaged = archive;
    damaged[bit / 8] = static_cast<char>(damaged[bit / 8] ^ (1 << bit % 8));
    EXPECT_THROW(read(damaged), Error) << bit;
  }
}

TEST(Archive, RefusesOtherFiles) {
  EXPECT_ERROR(read("\x08\x07 an ONNX model"), "not a PopEF archive");
  EXPECT_ERROR(read("version https://git-lfs.github.com/spec/v1\n"), "Git LFS");
  EXPECT_ERROR(read(sampleArchive() + "more"), "after the end");
  EXPECT_ERROR(Reader().parseFile("no-such.popef"), "'no-such.popef': No such file");
  EXPECT_ERROR(Reader().parseFile("."), "folder");
}

TEST(Archive, RefusesANewerVersion) {
  std::string archive = sampleArchive();
  rewriteField(archive, 0, 8, 3);
  EXPECT_ERROR(read(archive), "format version 3 is newer");
}

TEST(Archive, SkipsBlobsOfUnknownType) {
  std::string archive = sampleArchive();
  rewriteField(archive, 64, 0, 99);
  EXPECT_TRUE(read(archive)->metadata().empty());
  EXPECT_EQ(read(archive)->tensors().size(), 1);
}

TEST(Archive, NoticesALostBlob) {
  const auto writeNote = [](Writer& writer) { writer.createOpaqueBlob("note", "")->stream << "hello"; };
  const std::string one = archiveOf(writeNote);
  EXPECT_ERROR(read(one.substr(0, 64) + one.substr(one.size() - 64)), "blob 0 is missing");
}

TEST(Archive, ReadsOnlyTheGivenPartOfAStream) {
  const std::string archive = sampleArchive();
  const auto stream = std::make_shared<std::istringstream>("#" + archive + "!");
  stream->get();
  Reader reader;
  reader.parseStream(stream, std::ssize(archive));
  EXPECT_EQ(stream->get(), '!');
  EXPECT_ERROR(reader.parseStream(std::make_shared<std::istringstream>(archive), std::ssize(archive) + 1), "truncated");
  EXPECT_EQ(reader.executables().size(), 1);
}

TEST(ModelBuilder, TellsModelsApart) {
  const ModelBuilder builder(read(sampleArchive("a") + sampleArchive("b")));
  EXPECT_EQ(textOf(builder.createModel("b")->executable), "code of b");
  EXPECT_EQ(builder.createModel("b")->tensors.size(), 1);
  EXPECT_ERROR(builder.createModel(), "several models ('a', 'b')");
  EXPECT_ERROR(builder.createModel("c"), "no model named 'c'");
}

TEST(Writer, RefusesWhatWouldBeLost) {
  EXPECT_ERROR(archiveOf([](Writer& writer) { writer.createTensorData(weightsInfo(""))->stream << "abc"; }),
               "takes 6 bytes, but 3 were written");
  EXPECT_ERROR(archiveOf([](Writer& writer) { writer.createExecutable("net", true); }), "compressed");
  EXPECT_THROW(archiveOf([](Writer& writer) {
                 const auto first = writer.createExecutable("net");
                 writer.createOpaqueBlob("note", "net");
                 first->stream << "too late";
               }),
               std::ios::failure);
}

TEST(Writer, EndsTheArchiveUnlessAbandoned) {
  std::ostringstream finished;
  Writer(finished).createExecutable("net")->stream << "code";
  EXPECT_EQ(textOf(read(finished.str())->executables().at(0)), "code");

  std::ostringstream abandoned;
  EXPECT_THROW(Writer(abandoned).createExecutable(""), Error);
  EXPECT_ERROR(read(abandoned.str()), "truncated");
}

TEST(TensorInfo, CountsBytes) {
  EXPECT_EQ(TensorInfo(DataType::S4, {3}).sizeInBytes(), 2);
  EXPECT_EQ(TensorInfo(DataType::F8143, {3, 2}).sizeInBytes(), 6);
  EXPECT_EQ(TensorInfo(DataType::F64, {}).sizeInBytes(), 8);
  EXPECT_ERROR(TensorInfo(DataType::F32, {int64_t{1} << 62, 4}).sizeInBytes(), "too large");
}

}  // namespace
}  // namespace popef

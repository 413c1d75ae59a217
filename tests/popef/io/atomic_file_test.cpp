#include "popef/io/atomic_file.hpp"

#include "popef/io/bytes.hpp"
#include "tests/support/basics.hpp"

namespace popef::io {
namespace {

using namespace poprt::test;  // NOLINT(google-build-using-namespace)
namespace fs = std::filesystem;

TEST(AtomicFile, LeavesTheOldFileUntilItIsCommitted) {
  const Folder folder;
  const std::string path = folder.write("file", "old");
  {
    AtomicFile abandoned(path);
    abandoned.stream() << "new";
    abandoned.close();
  }
  EXPECT_EQ(readFile(path), "old");
  EXPECT_THAT(folder.names(), ElementsAre("file"));
}

TEST(AtomicFile, KeepsLinksPermissionsAndMappings) {
  const Folder folder;
  const std::string path = folder.write("file", "old");
  fs::permissions(path, fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink(path, folder / "link");
  const Bytes mapped = mapFile(path);

  AtomicFile file(folder / "link");
  file.stream() << "newer";
  file.commit();
  EXPECT_EQ(readFile(path), "newer");
  EXPECT_EQ(mapped.text(), "old");
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST(AtomicFile, NamesTheCauseOfAFailure) {
  const Folder folder;
  EXPECT_ERROR(AtomicFile(folder / "no/such"), "no/such': No such file");
  EXPECT_ERROR(AtomicFile(folder / ""), "Is a directory");
  EXPECT_ERROR(AtomicFile("/dev/full").stream() << "data", "No space left on device");
}

}  // namespace
}  // namespace popef::io

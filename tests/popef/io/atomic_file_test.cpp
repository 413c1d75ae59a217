#include "popef/io/atomic_file.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include "popef/io/input_file.hpp"
#include "tests/support/basics.hpp"

namespace {
std::function<void()> onSync;
}

/// Takes the C library's place in this test program, so that a test can look at the files when they are synced.
extern "C" int fsync(int fd) {
  if (onSync) onSync();
  return static_cast<int>(::syscall(SYS_fsync, fd));
}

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

TEST(AtomicFile, SyncsTheNewFileBeforeTheRenameAndTheFolderAfterIt) {
  const Folder folder;
  const std::string path = folder.write("file", "old");
  std::vector<std::string> seen;
  onSync = [&] { seen.push_back(readFile(path)); };
  AtomicFile file(path);
  file.stream() << "new";
  file.commit();
  onSync = nullptr;
  EXPECT_THAT(seen, ElementsAre("old", "new"));
}

TEST(AtomicFile, KeepsLinksPermissionsAndMappings) {
  const Folder folder;
  const std::string path = folder.write("file", "old");
  fs::permissions(path, fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink(path, folder / "link");
  const Bytes mapped = InputFile(path).map();

  AtomicFile file(folder / "link");
  file.stream() << "newer";
  file.commit();
  EXPECT_EQ(readFile(path), "newer");
  EXPECT_EQ(mapped.text(), "old");
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST(AtomicFile, FollowsALinkToAFileThatIsYetToBeMade) {
  const Folder folder;
  fs::create_symlink("file", folder / "link");
  AtomicFile file(folder / "link");
  file.stream() << "new";
  file.commit();
  EXPECT_EQ(readFile(folder / "file"), "new");
  fs::create_symlink("loop", folder / "loop");
  EXPECT_ERROR(AtomicFile(folder / "loop"), "symbolic links");
}

TEST(AtomicFile, NamesTheCauseOfAFailure) {
  const Folder folder;
  EXPECT_ERROR(AtomicFile(folder / "no/such"), "no/such': No such file");
  EXPECT_ERROR(AtomicFile(folder / ""), "Is a directory");
  EXPECT_ERROR(AtomicFile("/dev/full").stream() << "data", "No space left on device");
}

}  // namespace
}  // namespace popef::io

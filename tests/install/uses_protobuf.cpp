// Linked into a program, this uses the system's Protobuf before and after the program uses PopRT.
#include <cstdlib>

#include <google/protobuf/descriptor.pb.h>

namespace {

void roundTrip() {
  google::protobuf::FileDescriptorProto written;
  written.set_name("service.proto");
  google::protobuf::FileDescriptorProto read;
  if (!read.ParseFromString(written.SerializeAsString()) ||
      read.DebugString().find("service.proto") == std::string::npos) {
    std::abort();
  }
}

[[gnu::constructor]] void useProtobuf() {
  roundTrip();
  std::atexit(roundTrip);
}

}  // namespace

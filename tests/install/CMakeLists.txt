cmake_minimum_required(VERSION 3.16)
project(user CXX)

find_package(poprt 0.1 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(protobuf REQUIRED IMPORTED_TARGET protobuf)

add_executable(quickstart quickstart.cpp uses_protobuf.cpp)
target_link_libraries(quickstart poprt::poprt PkgConfig::protobuf)

add_executable(serve serve.cpp)
target_link_libraries(serve poprt::runtime)

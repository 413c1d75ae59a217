cmake_minimum_required(VERSION 3.16)
project(plugins CXX)

find_package(poprt REQUIRED)

# An operator is needed for serving too, so it links the runtime alone.
add_library(operator MODULE operator.cpp)
target_link_libraries(operator poprt::runtime)

foreach(name pattern transform)
  add_library(${name} MODULE ${name}.cpp)
  target_link_libraries(${name} poprt::poprt)
endforeach()

"""The version that `poprt --version`, pkg-config and CMake report."""

VERSION = "0.1.0"

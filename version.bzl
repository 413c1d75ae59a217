"""The versions of a release."""

# What `poprt --version`, pkg-config and CMake report.
VERSION = "0.2.0"

# The number in the libraries' sonames. Raise it in each release that changes the layout of a public type or drops an
# exported symbol, so that a program built for one layout never loads another.
SOVERSION = "1"

// Boost.JSON's own code, which it ships as a header.
#include <boost/json/src.hpp>

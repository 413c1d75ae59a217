// A primitive's attributes as named texts, which is how both the IR's text form and the archive hold them.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/program/primitives.hpp"

namespace poprt::program {

struct Attribute {
  std::string name;
  std::string value;
};

/// Leaves out those at their default, so a later release may add attributes and still read today's archives.
std::vector<Attribute> attributesOf(Primitive primitive);

bool hasOpenSizes(const Primitive& primitive);

/// `replace` may be given fixed sizes too, and must keep those.
void replaceOpenSizes(Primitive& primitive, const std::function<Size(const Size&)>& replace);

/// The same text for primitives that are the same, and for no others.
std::string identityOf(Primitive primitive);

/// The same text for primitives that can share their code on a tile.
std::string describeCode(Primitive primitive);

/// Refuses an unknown name or attribute.
Primitive makePrimitive(std::string_view name, std::span<const Attribute> attributes);

}  // namespace poprt::program

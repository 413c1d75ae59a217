#pragma once

#include "popef/Types.hpp"
#include "poprt/python/bindings.hpp"

namespace poprt::python {

/// With the fields of the package's NodeArg and ModelMetadata.
inline nb::dict toPython(const popef::ModelDescription& model) {
  const auto listOf = [](const std::vector<popef::ValueInfo>& values) {
    nb::list all;
    for (const popef::ValueInfo& value : values) {
      nb::list shape;
      for (const std::string& name : value.axisNames) {
        const int64_t size = value.shape->at(shape.size());
        shape.append(size >= 0 ? nb::cast(size) : name.empty() ? nb::none() : toPython(name));
      }
      all.append(nb::make_tuple(toPython(value.name), toPython(typeNameOf(value)), shape, value.shape.has_value()));
    }
    return all;
  };
  nb::dict properties;
  for (const auto& [key, value] : model.properties) properties[toPython(key)] = toPython(value);
  nb::dict result;
  result["inputs"] = listOf(model.inputs);
  result["outputs"] = listOf(model.outputs);
  result["custom_metadata_map"] = properties;
  result["description"] = toPython(model.documentation);
  result["domain"] = toPython(model.domain);
  result["graph_description"] = toPython(model.graphDocumentation);
  result["graph_name"] = toPython(model.graphName);
  result["producer_name"] = toPython(model.producerName);
  result["version"] = model.version;
  return result;
}

}  // namespace poprt::python

// A model's statistics, in the two forms that Triton has.
#pragma once

#include "poprt/server/models/model.hpp"

namespace poprt::server {

inference::ModelStatistics toMessage(const Model& model);

std::string toPrometheusText(const std::vector<std::shared_ptr<Model>>& models,
                             const inference::RepositoryIndexResponse& index);

}  // namespace poprt::server

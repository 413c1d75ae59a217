// Finds the models among files and folders. A name that a client sends is only ever looked up in what is found here.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace poprt::server {

/// For each name, the file or the model's own folder. Several are a clash.
using Catalog = std::map<std::string, std::vector<std::filesystem::path>>;

/// Each source is a model's file, a model's folder, or a folder of those. Throws if one cannot be listed.
Catalog findModels(const std::vector<std::filesystem::path>& sources);

/// The file of each version, which need not exist. `fileName` is Triton's default_model_filename.
std::map<int64_t, std::filesystem::path> findVersions(const std::filesystem::path& model, const std::string& fileName);

/// It need not exist.
std::filesystem::path configFileOf(const std::filesystem::path& model);

bool isArchive(const std::filesystem::path& file);

/// A text that changes when the file is written, replaced, created or removed.
std::string stampOf(const std::filesystem::path& file);

}  // namespace poprt::server

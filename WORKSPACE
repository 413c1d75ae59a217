workspace(name = "poprt")

load("//third_party:environment.bzl", "build_environment", "server_environment")

# Stands in for the rule sets that Bazel would otherwise download.
local_repository(
    name = "rules_cc",
    path = "third_party/offline",
)

build_environment(
    name = "environment",
    build_file = "//third_party:environment.BUILD",
)

server_environment(
    name = "server_environment",
    build_file = "//third_party:server_environment.BUILD",
)

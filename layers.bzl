"""Dependencies point down this list and never up. Packages on one line do not see each other."""

_LAYERS = [
    ["poprt/cli", "poprt/python", "poprt/server"],
    ["poprt/compiler"],
    ["poprt/compiler/driver"],
    ["poprt/compiler/cpu", "poprt/compiler/ipu"],
    ["poprt/compiler/onnx"],
    ["poprt/compiler/pack", "poprt/compiler/passes"],
    ["poprt/compiler/ir"],
    ["poprt/compiler/options"],
    ["poprt/report"],
    ["poprt/runtime"],
    ["poprt/ipu"],
    ["poprt"],
    ["runtime/device"],
    ["runtime/simulator", "runtime/cpu"],
    ["runtime/cpu/kernels"],
    ["runtime/cpu/simd"],
    ["runtime/program"],
    ["runtime/base"],
    ["popef"],
]

def layers_above():
    """Returns the visibility of the calling package: the layers above it, and what stands beside them all.

    Returns:
      A list of package specifications.
    """
    visibility = ["//:__pkg__", "//examples:__pkg__", "//tests:__subpackages__"]
    for layer in _LAYERS:
        if native.package_name() in layer:
            return visibility
        visibility += ["//{}:__pkg__".format(package) for package in layer]
    fail("Give {} its place in layers.bzl.".format(native.package_name()))

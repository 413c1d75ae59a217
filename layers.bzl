"""Dependencies point down this list and never up."""

_LAYERS = [
    "poprt/cli",
    "poprt/compiler",
    "poprt/compiler/import",
    "poprt/compiler/plan",
    "poprt/compiler/pack",
    "poprt/compiler/passes",
    "poprt/compiler/ir",
    "poprt/report",
    "poprt/runtime",
    "poprt/ipu",
    "poprt",
    "runtime/device",
    "runtime/ipu",
    "runtime/kernels",
    "runtime/program",
    "runtime/base",
    "popef",
]

def layers_above():
    """Returns the visibility of the calling package: the layers above it, and what stands beside them all."""
    above = _LAYERS[:_LAYERS.index(native.package_name())]
    return ["//{}:__pkg__".format(layer) for layer in above] + [
        "//:__pkg__",
        "//examples:__pkg__",
        "//tests:__subpackages__",
    ]

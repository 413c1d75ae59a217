"""Unity builds: all sources of a target as one translation unit.

Most of the time to compile one of our files goes into the headers and templates that they all share, so one unit takes
a fraction of the time of its parts. Tests are always built so, and libraries under the sanitizers. The default build
keeps a library's files apart, which rebuilds little after an edit and proves that each file compiles alone.

The price is that two files of one target cannot define the same name, not even in unnamed namespaces.
"""

def as_one_unit(name, srcs):
    """Joins the .cpp files among the sources.

    Args:
      name: Starts the names of the targets that it adds.
      srcs: Plain file names.

    Returns:
      The sources, with the joined file in their place.
    """
    sources = [file for file in srcs if file.endswith(".cpp")]
    if len(sources) < 2:
        return srcs
    native.genrule(
        name = name + "_unit",
        srcs = sources,
        outs = [name + "_unit.cpp"],
        # With #line, diagnostics and stack traces still name the real files.
        cmd = """for file in $(SRCS); do echo "#line 1 \\"$$file\\""; cat "$$file"; done >$@""",
        visibility = ["//visibility:private"],
    )
    return [name + "_unit.cpp"] + [file for file in srcs if file not in sources]

def unity_library(name, srcs, **kwargs):
    """A cc_library that is one translation unit if the sanitizer in use instruments it.

    Args:
      name: As in cc_library, and so are the others.
      srcs: Plain file names.
      **kwargs: Passed on.
    """
    unit = as_one_unit(name, srcs)
    in_compiler = native.package_name().startswith("poprt/compiler")
    native.cc_library(
        name = name,
        srcs = select({
            "//:all_sanitized": unit,
            "//:runtime_sanitized": srcs if in_compiler else unit,
            "//conditions:default": srcs,
        }),
        **kwargs
    )

def unity_test(name, srcs, **kwargs):
    """A cc_test that is one translation unit."""
    native.cc_test(name = name, srcs = as_one_unit(name, srcs), **kwargs)

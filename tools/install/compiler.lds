/* What libpoprt_compiler.so exports. */
POPRT_1 {
  global:
    _ZN5poprt8compiler8Compiler*;
  local:
    *;
};

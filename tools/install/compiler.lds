/* What libpoprt_compiler.so exports. */
POPRT_PUBLIC {
  global:
    _ZN5poprt8compiler8Compiler*;
    _ZN5poprt6plugin*; _ZNK5poprt6plugin*;
  local:
    *;
};

/* For the programs in bin/ of the same release alone. */
POPRT_PRIVATE {
  global:
    _ZN5poprt6report*; _ZNK5poprt6report*;
    _ZN5poprt8compiler6driver17comparePrecisions*;
    _ZN5poprt8compiler6driver8reportOn*;
    _ZN5poprt8compiler4onnx14summarizeModel*; _ZN5poprt8compiler4onnx6toText*; _ZN5poprt8compiler4onnx10contentsOf*;
    _ZN5poprt8compiler4onnx22takeConversionSettings*;
};

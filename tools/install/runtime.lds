/* What libpoprt_runtime.so exports, by the prefixes of mangled names. */
POPRT_PUBLIC {
  global:
    _ZN5popef*; _ZNK5popef*; _ZT[ISV]N5popef*;
    _ZN5poprt7runtime*; _ZNK5poprt7runtime*; _ZT[ISV]N5poprt7runtime*;
    _ZN5poprt10Executable*; _ZNK5poprt10Executable*;
    _ZN5poprt7logging*;
    _ZN5poprt3ipu*; _ZNK5poprt3ipu*;
    _ZN5poprt6plugin*;
    _ZT[ISV]N5poprt*ErrorE;
    _ZT[ISV]N13model_runtime6DeviceE;
  local:
    *;
};

/* For libpoprt_compiler.so and bin/poprt of the same release alone. Later patterns win over earlier ones. */
POPRT_PRIVATE {
  global:
    _ZN5popef2io*; _ZNK5popef2io*; _ZT[ISV]N5popef2io*;
    _ZN5popef6format*;
    _ZN5poprt7runtime6detail*; _ZNK5poprt7runtime6detail*; _ZT[ISV]N5poprt7runtime6detail*;
    _ZN5poprt4base*;
    _ZN5poprt6device4link*; _ZN5poprt6device13verifyWeights*;
    _ZN5poprt3cpu8Profiler*; _ZN5poprt3cpu12arenaBytesOf*;
    _ZN5poprt3ipu6detail*; _ZNK5poprt3ipu6detail*;
    _ZN5poprt9simulator*; _ZNK5poprt9simulator*;
    _ZN5poprt7kernels8evaluate*;
    _ZN5poprt7program*; _ZNK5poprt7program*;
};

"""Builds the benchmarks that are C++ programs."""

import subprocess
from pathlib import Path

import onnxruntime

HERE = Path(__file__).parent


def build(source: str, poprt: Path, folder: Path) -> Path:
    """Builds as a user would: with the system's compiler, against the install that `poprt` is part of."""
    prefix = poprt.parent.parent
    # ONNX Runtime's wheel has its newest library but no headers. Its C API keeps older ones working.
    peer = subprocess.check_output([HERE.parent / "tools/environment", "peer"], text=True).strip()
    library = folder / "libonnxruntime.so.1"
    library.unlink(missing_ok=True)
    library.symlink_to(next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*")))
    program = folder / Path(source).stem
    headers = [f"-I{prefix}/include", f"-I{peer}/include/onnxruntime/core/session"]
    libraries = [f"-L{prefix}/lib", "-lpoprt", str(library), f"-Wl,-rpath,{prefix}/lib:{prefix}/lib/poprt:{folder}"]
    subprocess.run(["g++", "-std=c++17", "-O2", HERE / source, "-o", program, *headers, *libraries], check=True)
    return program

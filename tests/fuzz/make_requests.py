"""Writes the seeds of the server's fuzzers, for the models of mock_service.hpp. See run.sh."""

import sys
from pathlib import Path

import numpy as np
import tritonclient.http as http
from tritonclient.grpc import service_pb2

ARRAYS = {
    "BOOL": np.array([[True, False]]),
    "BYTES": np.array([[b"ab", b""]], object),
    "FP32": np.array([[1.5, -2e30]], np.float32),
    "FP16": np.array([[1.5, 7]], np.float16),
    "INT8": np.array([[-128, 3]], np.int8),
    "UINT64": np.array([[2**64 - 1, 3]], np.uint64),
}
LISTS = {"BOOL": "bool", "BYTES": "bytes", "FP32": "fp32", "INT8": "int", "UINT64": "uint64"}
seeds = {"http": [], "grpc": []}

for model, datatype in [*zip(ARRAYS, ARRAYS, strict=True), ("sum", "FP32")]:
    array = ARRAYS[datatype]
    for is_raw in (False, True):
        tensor = http.InferInput("x", array.shape, datatype).set_data_from_numpy(array, is_raw)
        body, length = http.InferenceServerClient.generate_request_body(
            [tensor], [http.InferRequestedOutput("y", is_raw)], "id", 7, True, is_raw, priority=1, timeout=10**7
        )
        seeds["http"].append(f"POST\n/v2/models/{model}/versions/1/infer\n{length or ''}\n".encode() + body)

        message = service_pb2.ModelInferRequest(model_name=model, id="id", outputs=[{"name": "y"}])
        message.parameters["sequence_id"].string_param = "s"
        message.parameters["sequence_start"].bool_param = is_raw
        message.parameters["priority"].uint64_param = 1
        contents = message.inputs.add(name="x", datatype=datatype, shape=array.shape).contents
        if is_raw or datatype not in LISTS:
            message.raw_input_contents.append(tensor._get_binary_data() or array.tobytes())
        else:
            getattr(contents, LISTS[datatype] + "_contents").extend(array.ravel().tolist())
        seeds["grpc"].append((b"ModelStreamInfer\n" if is_raw else b"ModelInfer\n") + message.SerializeToString())

for path in ("", "/health/ready", "/models/sum/config", "/models/FP%332/ready", "/models/stats", "/models/sum?a"):
    seeds["http"].append(f"GET\n/v2{path}\n\n".encode())
seeds["http"] += [
    b'POST\n/v2/repository/index\n\n{"ready":true}',
    b'POST\n/v2/repository/models/sum/load\n\n{"parameters":{}}',
]
for method in (
    "ModelReady",
    "ModelMetadata",
    "ModelConfig",
    "ModelStatistics",
    "RepositoryIndex",
    "RepositoryModelLoad",
):
    seeds["grpc"].append(
        f"{method}\n".encode() + service_pb2.ModelReadyRequest(name="sum", version="1").SerializeToString()
    )

for target, inputs in seeds.items():
    Path(sys.argv[1], target).mkdir(parents=True, exist_ok=True)
    for index, data in enumerate(inputs):
        Path(sys.argv[1], target, f"seed-{index}").write_bytes(data)

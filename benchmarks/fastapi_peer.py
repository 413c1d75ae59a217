"""ONNX Runtime behind FastAPI for server.py, as lean as it gets: raw tensors, and no validation."""

import asyncio
import json
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
from fastapi import FastAPI, Request, Response

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = int(os.environ["PEER_THREADS"])
session = onnxruntime.InferenceSession(os.environ["PEER_MODEL"], options)
pool = ThreadPoolExecutor(int(os.environ["PEER_POOL"]))
app = FastAPI()


async def infer(request: Request) -> Response:
    body = await request.body()
    offset = int(request.headers["Inference-Header-Content-Length"])
    feed = {}
    for tensor in json.loads(body[:offset])["inputs"]:
        size = tensor["parameters"]["binary_data_size"]
        feed[tensor["name"]] = np.frombuffer(body, np.int64, size // 8, offset).reshape(tensor["shape"])
        offset += size
    (output,) = await asyncio.get_running_loop().run_in_executor(pool, session.run, None, feed)
    described = {"datatype": "FP32", "shape": output.shape, "parameters": {"binary_data_size": output.nbytes}}
    header = json.dumps({"outputs": [described]}).encode()
    return Response(header + output.tobytes(), headers={"Inference-Header-Content-Length": str(len(header))})


app.add_api_route("/v2/models/model/infer", infer, methods=["POST"])

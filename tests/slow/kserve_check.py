"""A part of server_clients_test.py. KServe's client cannot share a process with Triton's."""

import asyncio
import itertools
import pickle
import sys

import kserve
import numpy as np


def request_of(feed, is_binary):
    inputs = [kserve.InferInput(name, list(x.shape), "INT64") for name, x in feed.items()]
    for each in inputs:
        each.set_data_from_numpy(feed[each.name], binary_data=is_binary)
    return kserve.InferRequest("model", inputs, request_id="r")


async def check(url, address, cases):
    rest, grpc = kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v2")), kserve.InferenceGRPCClient(address)
    assert (
        await rest.is_server_live(url) and await rest.is_server_ready(url) and await rest.is_model_ready(url, "model")
    )
    assert await grpc.is_server_live() and await grpc.is_server_ready() and await grpc.is_model_ready("model")
    for (feed, expected), is_binary in itertools.product(cases, (False, True)):
        for answer in (
            await rest.infer(url, request_of(feed, is_binary), "model"),
            await grpc.infer(request_of(feed, is_binary)),
        ):
            np.testing.assert_allclose(answer.outputs[0].as_numpy(), expected, atol=1e-4)


asyncio.run(check(f"http://{sys.argv[1]}", sys.argv[2], pickle.load(sys.stdin.buffer)))

"""See http_service_test.sh."""

import http.client
import json
import subprocess
import tempfile
import unittest

import numpy as np
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException

SAMPLES = np.loadtxt("examples/digits/samples.txt", np.float32)
LABELS, IMAGES = SAMPLES[:, 0].astype(int).tolist(), SAMPLES[:, 1:].reshape(-1, 1, 8, 8)


def tensor(array, name="image", datatype="FP32", binary=True):
    return triton.InferInput(name, array.shape, datatype).set_data_from_numpy(array, binary_data=binary)


def digits(result):
    return result.as_numpy("probabilities").argmax(axis=1).tolist()


class HttpService(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        archive = cls.enterClassContext(tempfile.TemporaryDirectory()) + "/digits.popef"
        compiler = ["bazel-bin/bin/poprt", "compile", "examples/digits/model.onnx"]
        subprocess.run([*compiler, "-o", archive, "--batch_size", "4"], check=True)
        command = ["bazel-bin/examples/http_service", "digits", archive, "0", "--dynamic_batching"]
        service = cls.enterClassContext(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        cls.addClassCleanup(service.kill)
        cls.address = service.stdout.readline().split()[-1]
        cls.client = cls.enterClassContext(triton.InferenceServerClient(cls.address, concurrency=10))

    def test_health(self):
        self.assertTrue(self.client.is_server_live() and self.client.is_server_ready())
        self.assertTrue(self.client.is_model_ready("digits", "1"))
        self.assertFalse(self.client.is_model_ready("letters"))

    def test_metadata(self):
        self.assertIn("binary_tensor_data", self.client.get_server_metadata()["extensions"])
        metadata = self.client.get_model_metadata("digits")
        self.assertEqual(metadata["inputs"], [{"name": "image", "datatype": "FP32", "shape": [-1, 1, 8, 8]}])
        self.assertEqual(metadata["outputs"], [{"name": "probabilities", "datatype": "FP32", "shape": [-1, 10]}])

    def test_json_and_binary_tensors(self):
        for binary_in in (False, True):
            for binary_out in (False, True):
                outputs = [triton.InferRequestedOutput("probabilities", binary_data=binary_out)]
                result = self.client.infer("digits", [tensor(IMAGES, binary=binary_in)], "1", outputs, request_id="7")
                self.assertEqual(digits(result), LABELS)
                self.assertEqual(result.get_response()["id"], "7")

    def test_clients_at_once_get_their_own_answers(self):
        pending = [self.client.async_infer("digits", [tensor(image[None])]) for image in IMAGES]
        self.assertEqual([digits(request.get_result())[0] for request in pending], LABELS)

    def test_bad_requests_name_the_cause(self):
        for model, inputs, cause in [
            ("letters", [tensor(IMAGES)], "the only model is digits"),
            ("digits", [], "'image' is missing"),
            ("digits", [tensor(IMAGES, name="picture")], "no tensor .picture"),
            ("digits", [tensor(IMAGES.astype(np.int32), datatype="INT32")], "as FP32"),
            ("digits", [tensor(IMAGES[:, :, :4])], r"\[10,1,8,8\]"),
        ]:
            with self.assertRaisesRegex(InferenceServerException, cause):
                self.client.infer(model, inputs)

    def test_malformed_bodies_are_refused(self):
        short = {"inputs": [{"name": "image", "datatype": "FP32", "shape": [1, 1, 8, 8], "data": [1]}]}
        for body, headers, cause in [
            ("{", {}, "parse error"),
            ("[" * 100_000, {}, "nested too deeply"),
            (json.dumps(short), {}, "does not fit its shape"),
            ("{}", {"Inference-Header-Content-Length": "3"}, "does not lie in the body"),
        ]:
            connection = http.client.HTTPConnection(self.address)
            self.addCleanup(connection.close)
            connection.request("POST", "/v2/models/digits/infer", body, headers)
            response = connection.getresponse()
            self.assertEqual(response.status, 400)
            self.assertIn(cause, json.load(response)["error"])


if __name__ == "__main__":
    unittest.main()

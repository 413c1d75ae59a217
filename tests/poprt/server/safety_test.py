import http.client
import ssl
import subprocess

import numpy as np
import pytest
import tritonclient.grpc as grpc
from servers import Server, body_of, save, times
from tritonclient.utils import InferenceServerException

ONE = np.ones((1, 1), np.float32)
INPUTS = [grpc.InferInput("x", [1, 1], "FP32").set_data_from_numpy(ONE)]


def test_a_token_guards_all_but_health(tmp_path):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfsesame\r\n")
    model = save(tmp_path / "m.onnx", times(2))
    with Server(model, "--token_file", tmp_path / "token") as server, grpc.InferenceServerClient(server.grpc) as client:
        assert server.call("/v2/health/ready")[0] == 200 and client.is_server_ready()
        for wrong in ("", "sesame", "Bearer sesam", "Bearer sesamE"):
            for path in ("/v2", "/metrics", "/v2/models/m", "/v2/models/m/ready"):
                assert server.call(path, None, {"Authorization": wrong})[0] == 401
            with pytest.raises(InferenceServerException, match="UNAUTHENTICATED"):
                client.infer("m", INPUTS, headers={"authorization": wrong})
        assert server.infer("m", x=ONE).startswith("401")
        assert server.call("/v2/models/m/infer", body_of(x=ONE), {"Authorization": "bearer sesame"})[0] == 200
        assert client.infer("m", INPUTS, headers={"authorization": "Bearer sesame"}).as_numpy("y") == 2
    with pytest.raises(AssertionError, match="POPRT_TOKEN is set, but empty"):
        Server(model, environment={"POPRT_TOKEN": ""})


def test_tls_on_both_ports(tmp_path):
    certificate, key = tmp_path / "certificate", tmp_path / "key"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    model = save(tmp_path / "m.onnx", times(2))
    with Server(model, "--tls_cert", certificate, "--tls_key", key) as server:
        connection = http.client.HTTPSConnection(server.http, context=ssl.create_default_context(cafile=certificate))
        for _ in range(2):
            connection.request("POST", "/v2/models/m/infer", body_of(x=np.ones((1, 50_000), np.float32)))
            assert connection.getresponse().read().count(b"2.0") == 50_000
        with grpc.InferenceServerClient(server.grpc, ssl=True, root_certificates=str(certificate)) as client:
            assert client.infer("m", INPUTS).as_numpy("y") == 2
        with pytest.raises((ConnectionError, http.client.HTTPException)):
            server.call("/v2")
    with pytest.raises(AssertionError, match="in PEM"):
        Server(model, "--tls_cert", key, "--tls_key", certificate)

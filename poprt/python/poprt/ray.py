"""`poprt serve` on a cluster. Ray Serve places, scales and restarts the replicas.

    serve.run(poprt.ray.application("/shared/models", num_replicas=4, num_cpus=2))

Each replica runs the server as a child process that only it can reach, and passes HTTP requests on to it.
"""

import asyncio
import hmac
import os
import secrets
import subprocess
from collections.abc import Sequence
from typing import Any

try:
    import aiohttp
    import ray
    from ray import serve
    from starlette.requests import Request
    from starlette.responses import JSONResponse, Response
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"install 'poprt[ray]' to use poprt.ray: {error}", name=error.name) from None

__all__ = ["application"]

_Path = str | os.PathLike[str]
_REQUEST_HEADERS = ("Content-Encoding", "Inference-Header-Content-Length")
_ANSWER_HEADERS = ("Content-Type", "Inference-Header-Content-Length")


def _refusal(status: int, message: str) -> Response:
    return JSONResponse({"error": message}, status)


class _Replica:
    def __init__(self, arguments: list[str], token: str | None, max_body_mb: int) -> None:
        self._token = token
        self._max_body_mb = max_body_mb
        self._inner_token = secrets.token_hex()
        threads = max(1, int(ray.get_runtime_context().get_assigned_resources().get("CPU", 1)))
        program = os.path.join(os.path.dirname(__file__), "bin", "poprt-server")
        own = ["--replica", "--http_port=0", "--grpc_port=-1", f"--max_body_mb={max_body_mb}"]
        # It ends when its input does, so it cannot outlive a replica that is killed.
        self._server = subprocess.Popen(
            [program, *own, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"POPRT_NUM_THREADS": str(threads), "POPRT_TOKEN": self._inner_token},
        )
        assert self._server.stdout is not None
        announcement = self._server.stdout.readline().split()
        if not announcement:
            raise RuntimeError(f"the server ended with status {self._server.wait()}; this replica's log says why")
        self._address = announcement[-1]
        self._client: aiohttp.ClientSession | None = None

    def check_health(self) -> None:
        if self._server.poll() is not None:
            raise RuntimeError(f"the server has ended with status {self._server.returncode}")

    def _admits(self, request: Request, path: str) -> bool:
        if self._token is None or path in ("/v2/health/live", "/v2/health/ready"):
            return True
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        return scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(), self._token.encode())

    async def __call__(self, request: Request) -> Response:
        # The raw path keeps a model's name quoted as it was.
        path = request.scope["raw_path"].decode("latin-1").removeprefix(request.scope.get("root_path", ""))
        if not self._admits(request, path):
            return _refusal(401, "send the header 'Authorization: Bearer' with this service's token")
        if self._token is None and "Origin" in request.headers:
            return _refusal(403, "a web page may use this service only if it has a token")
        body = bytearray()
        async for part in request.stream():
            body += part
            if len(body) > self._max_body_mb << 20:
                return _refusal(413, f"the body is past the limit of {self._max_body_mb} MiB (max_body_mb)")
        headers = {name: request.headers[name] for name in _REQUEST_HEADERS if name in request.headers}
        headers["Authorization"] = f"Bearer {self._inner_token}"
        # When Ray cancels this task, the connection closes, and that cancels the server's work.
        self._client = self._client or aiohttp.ClientSession(
            self._address, connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout()
        )
        try:
            async with self._client.request(
                request.method, "/" + path.lstrip("/"), data=body, headers=headers
            ) as answer:
                kept = {name: answer.headers[name] for name in _ANSWER_HEADERS if name in answer.headers}
                return Response(await answer.read(), answer.status, kept)
        except aiohttp.ClientError as error:
            if self._server.poll() is not None:
                # Ray would send requests here until its next health check. A dead replica gets none.
                asyncio.get_running_loop().call_later(0.1, os._exit, 1)
            return _refusal(503, f"this replica's server did not answer: {error}")


def application(
    models: _Path | Sequence[_Path],
    *,
    num_cpus: int = 1,
    token: str | None = None,
    max_body_mb: int = 256,
    flags: Sequence[str] = (),
    **options: Any,
) -> serve.Application:
    """What `serve.run` takes.

    `models` is as for `poprt serve`, and must be at the same path on every node. Each replica gets `num_cpus` cores,
    and runs as many threads. `flags` are more of the server's, such as `["--max_queue=64"]`. `options` are those of
    `serve.deployment`, such as `num_replicas` or `autoscaling_config`.
    """
    if token == "":
        raise ValueError("the token is empty")
    paths = [models] if isinstance(models, str | os.PathLike) else models
    arguments = [*flags, "--", *(os.path.abspath(path) for path in paths)]
    # Ray's defaults would leave a replica too few requests to batch, and let the proxy's queue grow without bound.
    defaults = {"name": "poprt", "max_ongoing_requests": 64, "max_queued_requests": 1024}
    actor = {"num_cpus": num_cpus} | options.pop("ray_actor_options", {})
    deployment = serve.deployment(_Replica).options(**defaults | options, ray_actor_options=actor)
    return deployment.bind(arguments, token, max_body_mb)

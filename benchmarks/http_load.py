"""Clients that cost little, since they share the server's cores. They send requests that were made beforehand."""

import asyncio
import json
import time
from collections.abc import Iterator
from dataclasses import dataclass

from harness import Feed

HEALTH = b"GET /v2/health/ready HTTP/1.1\r\nHost: h\r\n\r\n"


def encode(feed: Feed, **parameters: int) -> bytes:
    inputs = [
        {"name": name, "datatype": "INT64", "shape": array.shape, "parameters": {"binary_data_size": array.nbytes}}
        for name, array in feed.items()
    ]
    header = json.dumps({"inputs": inputs, "parameters": {"binary_data_output": True, **parameters}}).encode()
    body = header + b"".join(array.tobytes() for array in feed.values())
    lengths = f"Content-Length: {len(body)}\r\nInference-Header-Content-Length: {len(header)}"
    return f"POST /v2/models/model/infer HTTP/1.1\r\nHost: h\r\n{lengths}\r\n\r\n".encode() + body


@dataclass
class Answer:
    status: int
    start: float
    end: float

    @property
    def ms(self) -> float:
        return 1000 * (self.end - self.start)


@dataclass
class Connection:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    @classmethod
    async def to(cls, port: int) -> "Connection":
        return cls(*await asyncio.open_connection("127.0.0.1", port, limit=1 << 20))

    async def ask(self, request: bytes) -> Answer:
        start = time.perf_counter()
        self.writer.write(request)
        head = (await self.reader.readuntil(b"\r\n\r\n")).lower()
        await self.reader.readexactly(int(head.split(b"\ncontent-length:")[1].split()[0]))
        return Answer(int(head[9:12]), start, time.perf_counter())


async def closed_loop(
    port: int, requests: Iterator[bytes], clients: int, seconds: float, pause: float = 0
) -> list[Answer]:
    """Each client sends its next request once it has an answer."""
    answers: list[Answer] = []
    end = time.perf_counter() + seconds

    async def client() -> None:
        connection = await Connection.to(port)
        while time.perf_counter() < end:
            answers.append(await connection.ask(next(requests)))
            await asyncio.sleep(pause)
        connection.writer.close()

    await asyncio.gather(*(client() for _ in range(clients)))
    return answers


async def open_loop(port: int, requests: Iterator[bytes], rate: float, seconds: float) -> list[Answer]:
    """Requests go out at this rate, on as many connections as that takes."""
    free: list[Connection] = []

    async def one() -> Answer:
        connection = free.pop() if free else await Connection.to(port)
        answer = await connection.ask(next(requests))
        free.append(connection)
        return answer

    tasks: list[asyncio.Task[Answer]] = []
    start = time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        tasks += [asyncio.create_task(one()) for _ in range(int(rate * elapsed) - len(tasks))]
        await asyncio.sleep(0.01)
    answers = await asyncio.gather(*tasks)
    for connection in free:
        connection.writer.close()
    return answers

"""A completions server that holds GPU memory and multiplies matrices for each token. It needs only PyTorch."""

import argparse
import json
import os
import struct
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import torch

TOKEN_SECONDS = 0.02


class Device:
    def __init__(self, held_bytes: int) -> None:
        self.held = torch.ones(held_bytes, dtype=torch.uint8, device="cuda")
        self.matrix = torch.randn(4096, 4096, dtype=torch.float16, device="cuda")

    def multiply(self) -> None:
        (self.matrix @ self.matrix)[0, 0].item()  # reading a result waits for the device


class EmulatedDevice(Device):
    """Computes on the CPU and reports to tools/emulated-h100/nvml.c, so that the tests can be tried without a GPU."""

    def __init__(self, held_bytes: int) -> None:
        if held_bytes > 79 << 30:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate more than the emulation has.")
        self.held_bytes, self.busy = held_bytes, 0.0
        self.matrix = torch.randn(128, 128)
        self.state = os.open(os.environ["EMULATED_H100_STATE"], os.O_WRONLY | os.O_CREAT)
        torch.set_num_threads(1)

    def multiply(self) -> None:
        start = time.monotonic()
        super().multiply()
        time.sleep(0.005)
        self.busy += time.monotonic() - start
        os.pwrite(self.state, struct.pack("qqd", os.getpid(), self.held_bytes, self.busy), 0)


class Handler(BaseHTTPRequestHandler):
    device: Device
    lock = threading.Lock()

    def begin(self, status: int, content_type: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()

    def event(self, data: dict[str, Any]) -> None:
        self.wfile.write(f"data: {json.dumps(data)}\n\n".encode())

    def do_GET(self) -> None:
        self.begin(200 if self.path in ("/health", "/v1/models") else 404, "application/json")
        self.wfile.write(b'{"data": [{"id": "matrices"}]}')

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path != "/v1/completions":
            self.begin(404, "application/json")
            return
        Path("loaded").touch()  # for the tests
        self.begin(200, "text/event-stream")
        for _ in range(request["max_tokens"]):
            with self.lock:
                due = time.monotonic() + TOKEN_SECONDS
                while time.monotonic() < due:
                    self.device.multiply()
            self.event({"choices": [{"text": " word"}]})
        usage = {"prompt_tokens": len(request["prompt"].split()), "completion_tokens": request["max_tokens"]}
        self.event({"choices": [{"text": "", "finish_reason": "length"}], "usage": usage})
        self.wfile.write(b"data: [DONE]\n\n")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--hold-mib", type=int, required=True)
    args = parser.parse_args()
    Handler.device = (EmulatedDevice if "EMULATED_H100_STATE" in os.environ else Device)(args.hold_mib << 20)
    Handler.device.multiply()
    ThreadingHTTPServer(("127.0.0.1", args.port), Handler).serve_forever()


if __name__ == "__main__":
    main()

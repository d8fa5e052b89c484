"""ray_serve.py MODEL.onnx: serves a model from two replicas on Ray Serve. POST a JSON object of its inputs."""

import sys
from pathlib import Path
from typing import Any

from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse

import sennet
import sennet.ray


class Replica:
    def __init__(self, model: bytes) -> None:
        self.model = sennet.ray.actor_runtime().load(model)

    async def __call__(self, request: Request) -> JSONResponse:
        """A replica's requests share its event loop, so several runs are in flight."""
        try:
            outputs = await self.model.submit(await request.json())
        except (sennet.Error, ValueError) as error:
            return JSONResponse({"error": str(error)}, status_code=400)
        return JSONResponse({name: array.tolist() for name, array in outputs.items()})


def application(model: bytes) -> Any:
    deployment = serve.deployment(num_replicas=2, ray_actor_options={"num_cpus": 1})(Replica)
    return deployment.bind(model)


if __name__ == "__main__":
    serve.run(application(Path(sys.argv[1]).read_bytes()), blocking=True)

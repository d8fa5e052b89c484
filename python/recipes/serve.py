"""serve.py MODEL.onnx [PORT]: serves a model on this machine. A client that hangs up cancels its run.

POST an .npz of the inputs to /run, perhaps with ?priority=high, for an .npz of the outputs. Needs aiohttp.
"""

import io
import sys
import zipfile
from typing import Any

import numpy as np
from aiohttp import web

import sennet


def application(model: sennet.Model) -> web.Application:
    async def run(request: web.Request) -> web.Response:
        priority: Any = request.query.get("priority", "normal")
        try:
            with np.lib.npyio.NpzFile(io.BytesIO(await request.read())) as inputs:
                outputs = await model.submit(dict(inputs), priority=priority)
        except sennet.QueueFullError as error:
            raise web.HTTPServiceUnavailable(text=str(error)) from None
        except (sennet.Error, zipfile.BadZipFile, ValueError) as error:
            raise web.HTTPBadRequest(text=str(error)) from None
        np.savez(reply := io.BytesIO(), **outputs)
        return web.Response(body=reply.getvalue())

    async def stats(request: web.Request) -> web.Response:
        return web.json_response(model.runtime.stats()._asdict())

    app = web.Application(client_max_size=256 << 20)
    app.add_routes([web.post("/run", run), web.get("/stats", stats)])
    return app


if __name__ == "__main__":
    model = sennet.Runtime(max_scopes=64).load(sys.argv[1])
    port = int(sys.argv[2]) if len(sys.argv) > 2 else 8000
    # aiohttp then cancels the task of a client that has gone, and that cancels the run which it awaits.
    web.run_app(application(model), host="127.0.0.1", port=port, handler_cancellation=True)

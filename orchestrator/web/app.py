"""The dashboard over HTTP."""

from mcp.server.transport_security import TransportSecuritySettings
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from sweepyard.orchestrator.archive.store import ArchiveUnavailable
from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.scheduler.client import connect
from sweepyard.orchestrator.scheduler.metrics import prometheus_text
from sweepyard.orchestrator.web.addresses import Address, NotFound
from sweepyard.orchestrator.web.dashboard import Dashboard
from sweepyard.orchestrator.web.guard import Access, Guard
from sweepyard.orchestrator.web.llms import llms_txt
from sweepyard.orchestrator.web.mcp_server import mcp_server
from sweepyard.orchestrator.web.render import render
from sweepyard.orchestrator.web.render.html import ASSETS
from sweepyard.orchestrator.web.render.links import Links

_MEDIA_TYPES = {"html": "text/html", "md": "text/markdown", "json": "application/json"}
_ERRORS = {
    NotFound: (404, "Not found"),
    BadInput: (400, "That cannot be shown"),
    ArchiveUnavailable: (503, "The archive is out of reach"),
}


def create_app(dashboard: Dashboard, access: Access) -> ASGIApp:
    def page(request: Request) -> Response:
        path = request.path_params["path"]
        if path.endswith("/"):  # Links are relative, and would start a level too deep.
            query = f"?{request.query_params}" if request.query_params else ""
            return RedirectResponse(f"../{path.split('/')[-2]}{query}")
        here, suffix = Address.parse(f"/{path}?{request.query_params}")
        try:
            return Response(dashboard.read(here, suffix), media_type=_MEDIA_TYPES[suffix])
        except tuple(_ERRORS) as error:
            status, title = next(_ERRORS[kind] for kind in _ERRORS if isinstance(error, kind))
            text = render(dashboard.refusal(here, title, str(error)), Links(here, suffix))
            return Response(text, status, media_type=_MEDIA_TYPES[suffix])

    def llms(_: Request) -> Response:
        return PlainTextResponse(llms_txt(dashboard.site()))

    def metrics(_: Request) -> Response:
        try:
            with connect(dashboard.settings) as fleet:
                return Response(
                    prometheus_text(fleet.status()), media_type=CONTENT_TYPE_PLAIN_0_0_4
                )
        except BadInput as error:
            return PlainTextResponse(str(error), 503)

    dashboard.background.start()
    # Guard checks Host and Origin, for /mcp as for every page.
    unchecked = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    app = mcp_server(dashboard).streamable_http_app(
        json_response=True, stateless_http=True, transport_security=unchecked
    )
    app.mount("/assets", StaticFiles(directory=ASSETS))
    app.add_route("/llms.txt", llms)
    app.add_route("/metrics", metrics)
    app.add_route("/{path:path}", page)
    return Guard(GZipMiddleware(app, compresslevel=1), access)

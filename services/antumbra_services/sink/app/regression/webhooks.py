"""Tells a schedule's webhook of a sweep that regressed or could not run. The body is one that Slack takes."""

import asyncio
import html
from datetime import UTC, datetime, timedelta

import httpx
import structlog

from antumbra.values import Json, shorten
from antumbra_services.common.addresses import address
from antumbra_services.sink.app.regression.sweeps import Sweep, get_sweep
from antumbra_services.sink.app.sink import Sink

# The pause after each failed attempt.
_RETRY_SECONDS = (1, 5, 30, 300, 3600)
_TIMEOUT_SECONDS = 10
_MOST_REASONS = 5

log = structlog.get_logger()


async def send_owed(sink: Sink) -> None:
    owed = (
        "SELECT project, id, notify_attempts FROM sweep_records WHERE notify_at <= now() ORDER BY created_at"
    )
    for project, sweep_id, attempts in await sink.db.read(lambda session: session.execute(owed)):
        await _attempt(sink, await get_sweep(sink, project, sweep_id), attempts)


def message_for(sweep: Sweep, server_url: str) -> dict[str, Json]:
    what = f"regressed against {sweep.baseline}" if sweep.result else "could not be swept"
    reasons = sweep.result.reasons if sweep.result else [sweep.reason or ""]
    lines = [f"Antumbra sweep {sweep.schedule}: {sweep.candidate} {what}."]
    lines += [f"• {shorten(' '.join(reason.split()), 300)}" for reason in reasons[:_MOST_REASONS]]
    if len(reasons) > _MOST_REASONS:
        lines.append(f"• and {len(reasons) - _MOST_REASONS} more")
    url = server_url + address(sweep.project, "sweep", id=sweep.id)
    return {
        # Escaped, recorded text can make no Slack mention or disguised link.
        "text": html.escape("\n".join([*lines, url]), quote=False),
        "unfurl_links": False,
        "sweep_id": sweep.id,
        "candidate": sweep.candidate,
        "regressed": bool(sweep.regressed),
    }


async def _attempt(sink: Sink, sweep: Sweep, attempts: int) -> None:
    config, again = sink.config.sweeps.get(sweep.schedule or ""), None
    if (
        config
        and config.webhook
        and (cause := await _post(config.webhook, message_for(sweep, sink.context.url)))
    ):
        log.warning("a webhook failed", schedule=sweep.schedule, attempt=attempts + 1, cause=cause)
        if attempts < len(_RETRY_SECONDS):
            again = datetime.now(UTC) + timedelta(seconds=_RETRY_SECONDS[attempts])
    noted = "UPDATE sweep_records SET notify_at = ?, notify_attempts = ? WHERE id = ?"
    await sink.db.write(lambda session: session.execute(noted, [again, attempts + 1, sweep.id]))


async def _post(url: str, message: dict[str, Json]) -> str | None:
    """The cause of a failure. It never holds the URL, which is a credential."""
    try:
        async with (
            asyncio.timeout(_TIMEOUT_SECONDS),
            httpx.AsyncClient(timeout=None) as client,
            client.stream("POST", url, json=message) as response,
        ):
            return None if response.is_success else f"HTTP {response.status_code}"
    except (httpx.HTTPError, httpx.InvalidURL, TimeoutError) as error:
        return type(error).__name__

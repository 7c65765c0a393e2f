"""`antumbra demo`."""

import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from antumbra.config.loading import load_config
from antumbra_services import demo as demo_package
from antumbra_services.cli.client import Client
from antumbra_services.cli.embedded import embedded_pipeline
from antumbra_services.cli.options import DEFAULT_PORT
from antumbra_services.cli.output import say
from antumbra_services.cli.replay import print_simulation, run_replay
from antumbra_services.cli.report import print_report


def demo(
    serve: Annotated[bool, typer.Option("--serve", help="Leave the server running afterwards.")] = False,
    port: Annotated[int | None, typer.Option(help="Default: 8470 with --serve, else any.")] = None,
) -> None:
    """Shadow a built-in support agent with a faulty new version. Needs no key, model or set-up."""
    config = load_config(Path(demo_package.__file__).with_name("antumbra.toml"))
    port = (DEFAULT_PORT if serve else 0) if port is None else port
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with embedded_pipeline(config, port) as url, Client(url=url) as client:
        _tell_story(client)
        if serve:
            say()
            say("The demo is running at ", (url, "bold cyan"), ". Ctrl-C stops it.")
            with suppress(KeyboardInterrupt):
                while True:
                    signal.pause()


def _tell_story(client: Client) -> None:
    from antumbra_services.cli.uploading import settle
    from antumbra_services.demo.desk.traffic import send_traffic

    say("A support agent is serving its customers. Two candidates shadow it, and can touch nothing:")
    say("v1 is the same code, as a control, and v2 is the next release.")
    send_traffic(client.url)
    settle(client, client.project, [], shadow=True)

    _step("antumbra report v2")
    print_report(client.get("/v1/api/candidates/v2/report"))

    overpaid = client.get("/v1/api/simulations", candidate="v2", tool="refund", argument="amount")["items"]
    incident = min(simulation["operation_id"] for simulation in overpaid)
    _step(f"antumbra replay {incident} --candidate v2")
    print_simulation(client, run_replay(client, incident, "v2", wait_seconds=60)[0])


def _step(command: str) -> None:
    say()
    say((f"$ {command}", "bold cyan"))

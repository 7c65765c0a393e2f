"""The model's part in the examples' conversations, for `ModelServer`."""

import re

from tests.support.model_server import calls, says


def refunding(amount):
    """Looks up an order that does not exist, then the one asked for, refunds `amount` and says so."""

    def script(request):
        messages = request["messages"]
        order_id = re.search(r"A\d+", next(str(m["content"]) for m in messages if m["role"] == "user"))[0]
        return [
            calls(("get_order", {"order_id": "A0"})),
            calls(("get_order", {"order_id": order_id})),
            calls(("refund", {"order_id": order_id, "amount": amount})),
            says("Refunded."),
        ][sum(message["role"] == "tool" for message in messages)]

    return script

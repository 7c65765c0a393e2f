"""The candidates of the chaos run. The input tells them which calls production made."""


def faithful(task, tools, surcharge=0):
    order = task.messages[-1]["content"]
    amount = sum(tools.call("get_item", {"order": order, "item": item})["price"] for item in range(3))
    tools.call("refund", {"order": order, "amount": amount + surcharge})
    return f"Refunded {order}."


def generous(task, tools):
    return faithful(task, tools, surcharge=1)

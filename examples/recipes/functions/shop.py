"""The agent's tools: plain functions, which know nothing of worlddoor or of a framework."""

from dataclasses import dataclass


@dataclass
class Order:
    total: int
    refunded: int = 0


ORDERS = {"1043": Order(total=59)}


def get_order(order_id: str) -> Order:
    """Look up one order."""
    return ORDERS[order_id]


async def issue_refund(order_id: str, reason: str = "returned") -> Order:
    """Pay an order's total back."""
    ORDERS[order_id].refunded += ORDERS[order_id].total
    return ORDERS[order_id]


def delete_order(order_id: str) -> None:
    """Delete an order for good."""
    del ORDERS[order_id]


TOOLS = [get_order, issue_refund, delete_order]

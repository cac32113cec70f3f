"""Models of Pydantic 1, as arguments and results."""

from datetime import date, timedelta
from decimal import Decimal
from enum import Enum
from typing import Annotated

from pydantic import BaseModel, Field, HttpUrl, conint, validator


class Size(str, Enum):  # noqa: UP042
    SMALL = "small"
    LARGE = "large"


class Line(BaseModel):
    """One thing that is bought."""

    title: str = Field(description="What it is", min_length=2)
    count: conint(gt=0) = 1
    size: Size | None = None
    parts: list["Line"] = []


class Order(BaseModel):
    lines: list[Line] = Field(min_items=1)
    due: date = Field(alias="dueOn")
    within: timedelta | None = None
    tips: list[Decimal] = [Decimal("0.5")]
    page: HttpUrl | None = None

    @validator("due")
    def is_a_weekday(cls, due):
        if due.weekday() > 4:
            raise ValueError("it must be a weekday")
        return due


def place(
    order: Order,
    copies: Annotated[int, Field(description="How many", ge=1)] = 1,
    note: str = Field("none", description="For the packer"),
    tags: list[str] = Field(default_factory=list),  # noqa: B008
) -> Order:
    """Places an order.

    Args:
        order: What to send.
    """
    assert isinstance(order.lines[0], Line) and isinstance(order.due, date) and (note, tags) == ("none", [])
    return order.copy(update={"lines": order.lines * copies})


TOOLS = [place]

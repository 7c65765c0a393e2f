"""What a model call cost, from the price list that ships inside genai-prices. Nothing is downloaded."""

import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

_LONGEST_NAME = 200
_BEDROCK = re.compile(r"([a-z-]+\.)?(anthropic|amazon|meta|mistral|cohere|deepseek|openai|qwen)\.")


def price(
    model: str | None,
    input_tokens: int | None,
    output_tokens: int | None,
    *,
    cached_tokens: int = 0,
    cache_write_tokens: int = 0,
    provider: str | None = None,
    at: datetime | None = None,
) -> float | None:
    """US dollars at list price, or None when the usage or the model's price is unknown.

    `input_tokens` includes the tokens read from and written to the cache. `at` picks the price of that day.
    """
    if not model or input_tokens is None or output_tokens is None or len(model) > _LONGEST_NAME:
        return None
    listed = _look_up(model, provider[:_LONGEST_NAME] if provider else None)
    if listed is None:
        return None
    from genai_prices import Usage

    try:
        usage = Usage(
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            cache_read_tokens=cached_tokens or None,
            cache_write_tokens=cache_write_tokens or None,
        )
        cost = listed[1].calc_price(usage, listed[0], genai_request_timestamp=at or datetime.now(UTC))
    except (ValueError, ArithmeticError):
        return None
    # A listed model with no rates comes out as zero, which would read as "free".
    return float(cost.total_price) or None


@lru_cache(maxsize=1024)
def _look_up(model: str, provider: str | None) -> "tuple[Provider, ModelInfo] | None":
    from genai_prices.data_snapshot import get_snapshot

    # Routers write "openai/gpt-4o" or "openai:gpt-4o"; the Vercel AI SDK calls a provider "openai.chat".
    prefix, _, bare = model.replace(":", "/", "/" not in model).partition("/")
    guesses = [(model, provider.split(".")[0])] if provider else []
    guesses += [(bare, prefix)] if bare else []
    # Only Bedrock names a model like "us.anthropic.claude-sonnet-4".
    guesses += [(model, "aws")] if _BEDROCK.match(model) else []
    for name, seller in [*guesses, (model, None), (model.rpartition("/")[2], None)]:
        try:
            return get_snapshot().find_provider_model(name, None, seller, None)
        except LookupError:
            continue
    return None

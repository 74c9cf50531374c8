"""Models, the providers that serve them, and what a worker needs to call one."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, NonNegativeFloat, model_validator

from sweepyard.orchestrator.spec.frozen import Frozen

# Each name is a package in orchestrator/dialects/.
HarnessApi = Literal["openai-chat", "openai-responses", "anthropic", "gemini"]
Api = Literal[HarnessApi, "bedrock"]


TokenCount = Annotated[int, Field(gt=1, lt=2**31)]

# The least output cap of any model in each family. The price table has none.
_FAMILY_CAPS = (
    (re.compile(r"claude-(3-7|(?!opus-4[-.](0|1\b|20))[a-z]+-[4-9])"), 64_000),
    (re.compile(r"claude-opus-4"), 32_000),
    (re.compile(r"claude-3-5"), 8_192),
    (re.compile(r"claude-3|gpt-(3|4(-|$))"), 4_096),
    (re.compile(r"gpt-[5-9](?!.*chat)"), 128_000),
    (re.compile(r"\bo[1-9]\b"), 100_000),
    (re.compile(r"deepseek-(chat|r1|v3)"), 8_192),
    (re.compile(r"gemini-(2\.5|[3-9])"), 65_535),
)
_USUAL_CAP = 16_384

TOKEN_SERVERS = "--tokens needs a model that a recent vLLM, SGLang or llama.cpp serves."


class ModelFacts(Frozen):
    """What is true of a model, whoever calls it. None is unknown."""

    context_window: TokenCount | None = None
    """The most tokens that a prompt and its reply may hold together."""
    max_output_tokens: TokenCount | None = None
    """The most tokens that one reply may hold."""
    base_model: str | None = None
    """The maker's name for a model that goes by another, such as an inference profile."""


class ModelSettings(ModelFacts):
    """A `[models."provider/model"]` table in the config file."""

    @model_validator(mode="after")
    def _leaves_room_for_a_prompt(self) -> Self:
        if self.context_window and (self.max_output_tokens or 0) >= self.context_window:
            raise ValueError("max_output_tokens must be below context_window, which includes it.")
        return self


class Model(ModelFacts):
    use: str
    """`provider/model`."""
    label: str
    effort: str | None = None
    params: dict[str, JsonValue] = {}
    max_concurrent: int | None = None
    tokens: bool = Field(default=False, exclude_if=lambda wanted: not wanted)
    """Whether its calls' token ids and log-probabilities are recorded."""

    @property
    def provider(self) -> str:
        return self.use.partition("/")[0]

    @property
    def name(self) -> str:
        return self.use.partition("/")[2]

    @property
    def known_as(self) -> str:
        """The name that tells its family."""
        return self.base_model or self.name

    @property
    def output_cap(self) -> int | None:
        """`max_output_tokens`, or else a cautious guess: at most a quarter of the window."""
        if self.max_output_tokens or not self.context_window:
            return self.max_output_tokens
        caps = (cap for family, cap in _FAMILY_CAPS if family.search(self.known_as))
        return min(next(caps, _USUAL_CAP), max(self.context_window // 4, 1))

    @property
    def is_mock(self) -> bool:
        return self.provider == "mock"


class Provider(Frozen):
    api: Api = "openai-chat"
    """The dialect that the server speaks."""
    base_url: str
    """As the dialect's own SDK takes it: with `/v1` for OpenAI's, without for the others."""
    key_env: str | None = None
    """The variable that holds the key. Leave it out for a server that needs none."""
    key_header: str | None = None
    """A header that takes the bare key, such as Azure's `api-key`, in place of the dialect's."""


class Price(Frozen):
    """Dollars for a million tokens."""

    input: NonNegativeFloat
    """For tokens that are neither read from the cache nor written to it."""
    output: NonNegativeFloat
    """For the reply, reasoning included."""
    cached_input: NonNegativeFloat | None = None
    """For tokens read from the cache. The default is `input`."""
    cache_write: NonNegativeFloat | None = None
    """For tokens written to the cache. The default is `input`."""


class Credentials(Frozen):
    """Held in a worker's memory alone: never in Redis, a log or the archive."""

    variables: dict[str, str] = Field(default={}, repr=False)
    providers: dict[str, Provider] = {}
    prices: dict[str, Price] = {}

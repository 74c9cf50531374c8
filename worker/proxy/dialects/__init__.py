"""The model APIs. Each is one module, listed here."""

from orchestrator.spec.model import Api
from worker.proxy.dialects.anthropic import Anthropic
from worker.proxy.dialects.bedrock import Bedrock
from worker.proxy.dialects.chat import Chat
from worker.proxy.dialects.dialect import Dialect, HarnessDialect
from worker.proxy.dialects.gemini import Gemini
from worker.proxy.dialects.responses import Responses

CHAT = Chat()

# Asked in this order to recognise a path, so chat, which takes any model list, comes last.
HARNESS_DIALECTS: tuple[HarnessDialect, ...] = (Anthropic(), Gemini(), Responses(), CHAT)

DIALECTS: dict[Api, Dialect] = {each.api: each for each in (*HARNESS_DIALECTS, Bedrock())}

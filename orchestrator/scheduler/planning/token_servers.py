"""Refuses to record token ids from a server that cannot give them."""

import json
import subprocess
from collections.abc import Iterable, Iterator

from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.jobs import job_command
from sweepyard.orchestrator.scheduler.planning.refusals import refuse
from sweepyard.orchestrator.settings import Settings
from sweepyard.orchestrator.spec.model import TOKEN_SERVERS, Model
from sweepyard.orchestrator.spec.plan import Plan
from sweepyard.orchestrator.spec.providers import declared_api, is_at_own_address


def without_tokens(models: Iterable[Model], settings: Settings) -> Iterator[str]:
    """What can be told without a call. A fleet's workers may reach another server by this name."""
    credentials = settings.credentials()
    for model in (model for model in models if model.tokens):
        is_vendors = not settings.redis_url and is_at_own_address(model.provider, credentials)
        if model.is_mock or is_vendors:
            yield f"{model.use} gives no token ids. {TOKEN_SERVERS}"
        elif declared_api(model.provider, credentials) not in ("openai-chat", "openai-responses"):
            yield (
                f"Token ids come only with chat completions, which {model.provider!r} is not set "
                f'up for. Declare its server with api = "openai-chat" and a base_url ending in /v1.'
            )


def try_token_servers(plan: Plan, settings: Settings) -> None:
    """Makes the tiny call that a worker makes. In a fleet, only the workers can reach a server."""
    models = {cell.model_label: cell.model for cell in plan.cells}.values()
    asked = [model.model_dump(mode="json") for model in models if model and model.tokens]
    if asked and not settings.redis_url:
        command = job_command("check_models", models=asked)
        job = subprocess.run(command, capture_output=True, text=True, check=False)
        if job.returncode:
            raise BadInput(job.stderr.strip())
        refuse(filter(None, (check["refusal"] for check in json.loads(job.stdout))))

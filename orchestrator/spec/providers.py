"""The providers that need no configuring, and what it takes to call each one."""

import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from sweepyard.orchestrator.errors import BadInput, did_you_mean
from sweepyard.orchestrator.spec.model import Api, Credentials, Model, Provider

MOCK_MODELS = ("solver", "idle", "judge")
SECRET_NAME = re.compile(r"(KEY|KEY_ID|TOKEN|SECRET|PASSWORD|PASSWD)(_BEDROCK)?$", re.IGNORECASE)
"""Finds the variables that are named like secrets."""
AWS_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


class _Builtin(NamedTuple):
    api: Api
    base_url: str
    key_variables: tuple[str, ...]
    url_variables: tuple[str, ...] = ()


_BUILTIN = {
    "openai": _Builtin(
        "openai-responses",
        "https://api.openai.com/v1",
        ("OPENAI_API_KEY",),
        ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    ),
    "anthropic": _Builtin(
        "anthropic", "https://api.anthropic.com", ("ANTHROPIC_API_KEY",), ("ANTHROPIC_BASE_URL",)
    ),
    "gemini": _Builtin(
        "gemini",
        "https://generativelanguage.googleapis.com",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        ("GOOGLE_GEMINI_BASE_URL", "GEMINI_BASE_URL"),
    ),
    "bedrock": _Builtin(
        "bedrock",
        "https://bedrock-runtime.{region}.amazonaws.com",
        ("AWS_BEARER_TOKEN_BEDROCK",),
        ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME",),
    ),
    "vertex": _Builtin("gemini", "https://{host}", (), ("GOOGLE_VERTEX_BASE_URL",)),
    "openrouter": _Builtin("openai-chat", "https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",)),
    "deepseek": _Builtin("openai-chat", "https://api.deepseek.com/v1", ("DEEPSEEK_API_KEY",)),
    "groq": _Builtin("openai-chat", "https://api.groq.com/openai/v1", ("GROQ_API_KEY",)),
    "xai": _Builtin("openai-chat", "https://api.x.ai/v1", ("XAI_API_KEY",)),
}
_REGION_VARIABLES = ("AWS_REGION", "AWS_DEFAULT_REGION")
_PROJECT_VARIABLES = ("GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID")
_LOCATION_VARIABLES = ("GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION")
GOOGLE_KEY_FILE = "GOOGLE_APPLICATION_CREDENTIALS"
_VERTEX_PATH = re.compile(r"/projects/[^/]+/locations/[^/]+(/publishers/(google|anthropic))?/?$")


def check_model(model: Model, providers: Mapping[str, Provider]) -> None:
    """Refuses a name that no worker could serve. Every harness's dialect reaches every provider."""
    known = ["mock", *_BUILTIN, *providers]
    if not model.name:
        raise BadInput(
            f"Model {model.use!r} needs a provider, as in openai/gpt-6.2-sol or mock/solver."
        )
    if model.provider not in known:
        raise BadInput(
            f"Unknown provider {model.provider!r} in {model.use!r}."
            f"{did_you_mean(model.provider, known)} The known ones are {', '.join(known)}; "
            f"declare another under [providers.{model.provider}] in the config file."
        )
    if model.is_mock and model.name not in MOCK_MODELS:
        mocks = [f"mock/{name}" for name in MOCK_MODELS]
        raise BadInput(
            f"Unknown model {model.use!r}.{did_you_mean(model.use, mocks)} "
            f"The mock models are {', '.join(mocks)}."
        )


def resolve_provider(name: str, credentials: Credentials) -> Provider:
    """Raises BadInput, naming the variable to set, if these credentials cannot call it."""
    provider = credentials.providers.get(name) or _from_variables(name, credentials.variables)
    if not _is_http(provider.base_url):
        raise BadInput(
            f"The base URL of provider {name!r} must be http:// or https:// and a valid host."
        )
    key = provider_key(provider, credentials)
    if provider.key_env and not key:
        raise BadInput(f"Provider {name!r} needs a key. Set {provider.key_env}.")
    if not (key.isascii() and key.isprintable()):
        raise BadInput(f"{provider.key_env} holds a character that no key has. Copy it again.")
    if signs_with_aws(provider, credentials) and not aws_region(credentials.variables):
        raise BadInput(f"Provider {name!r} needs a region. Set AWS_REGION.")
    return provider


def provider_key(provider: Provider, credentials: Credentials) -> str:
    return credentials.variables.get(provider.key_env or "", "").strip()


def signs_with_aws(provider: Provider, credentials: Credentials) -> bool:
    return provider.api == "bedrock" and not provider_key(provider, credentials)


def is_vertex(provider: Provider) -> bool:
    """Whether it is Vertex AI's own API. Its imitation of OpenAI's has a longer path."""
    return bool(_VERTEX_PATH.search(urlsplit(provider.base_url).path))


def is_at_own_address(name: str, credentials: Credentials) -> bool:
    """Whether it is a built-in provider, which no setting has pointed at another server."""
    if name in credentials.providers or name not in _BUILTIN:
        return False
    return not _first_set(_BUILTIN[name].url_variables, credentials.variables)


def spoken_apis(model: Model, credentials: Credentials) -> tuple[Api, ...]:
    """The dialects that the model is called in. A harness that speaks none gets the first."""
    if model.is_mock:
        return ("openai-chat",)
    provider = resolve_provider(model.provider, credentials)
    if model.tokens:
        return ("openai-chat",)
    if is_vertex(provider):
        return ("anthropic" if "claude" in model.known_as else provider.api,)
    if model.provider == "openai" and "openai" not in credentials.providers:
        return provider.api, "openai-chat", "openai-responses"
    return (provider.api,)


def is_translated(api: Api, model: Model, credentials: Credentials) -> bool:
    """Vertex AI counts, since it lacks some of what Anthropic's own API takes."""
    try:
        on_vertex = not model.is_mock and is_vertex(resolve_provider(model.provider, credentials))
        return on_vertex or api not in spoken_apis(model, credentials)
    except BadInput:  # As in a replay, which needs no key.
        return api != declared_api(model.provider, credentials)


def declared_api(name: str, credentials: Credentials) -> Api | None:
    provider = credentials.providers.get(name) or _BUILTIN.get(name)
    return provider.api if provider else None


def aws_region(variables: Mapping[str, str]) -> str | None:
    return _first_value(_REGION_VARIABLES, variables) or None


def usable_providers(credentials: Credentials) -> set[str]:
    """The names that a worker with these credentials advertises."""
    usable = {"mock"}
    for name in (*_BUILTIN, *credentials.providers):
        try:
            resolve_provider(name, credentials)
        except BadInput:
            continue
        usable.add(name)
    return usable


def provider_variables(providers: Mapping[str, Provider]) -> set[str]:
    """Every variable that a call to any provider may read."""
    names = {provider.key_env for provider in providers.values() if provider.key_env}
    for builtin in _BUILTIN.values():
        names.update(builtin.key_variables, builtin.url_variables)
    google = (*_PROJECT_VARIABLES, *_LOCATION_VARIABLES, GOOGLE_KEY_FILE)
    return names.union(_REGION_VARIABLES, AWS_KEYS, ["AWS_PROFILE"], google)


def _is_http(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _from_variables(name: str, variables: Mapping[str, str]) -> Provider:
    if name not in _BUILTIN:
        raise BadInput(f"Provider {name!r} is not declared. Add [providers.{name}] to the config.")
    api, base_url, key_variables, url_variables = _BUILTIN[name]
    if name == "vertex":
        return Provider(api=api, base_url=_vertex_url(variables))
    key_env = _first_set(key_variables, variables)
    if api != "bedrock":  # Bedrock can do without a key: it signs with the AWS chain.
        key_env = key_env or key_variables[0]
    if url_variable := _first_set(url_variables, variables):
        base_url = variables[url_variable].strip()
        # Chat is the one dialect that every stand-in for OpenAI speaks.
        api = "openai-chat" if api == "openai-responses" else api
    elif api == "bedrock":
        if not (region := aws_region(variables)):
            raise BadInput("Provider 'bedrock' needs a region. Set AWS_REGION.")
        base_url = base_url.format(region=region)
    return Provider(api=api, base_url=base_url, key_env=key_env)


def _vertex_url(variables: Mapping[str, str]) -> str:
    if not (project := _first_value(_PROJECT_VARIABLES, variables)):
        raise BadInput("Provider 'vertex' needs a project. Set GOOGLE_CLOUD_PROJECT.")
    location = _first_value(_LOCATION_VARIABLES, variables).lower() or "global"
    if not re.fullmatch(r"[a-z0-9-]+", location):
        raise BadInput("GOOGLE_CLOUD_LOCATION must be a location, such as global or us-east5.")
    host = f"{location}-aiplatform.googleapis.com"
    if location == "global":
        host = "aiplatform.googleapis.com"
    elif location in ("us", "eu"):
        host = f"aiplatform.{location}.rep.googleapis.com"
    _, own, _, url_variables = _BUILTIN["vertex"]
    server = _first_value(url_variables, variables) or own.format(host=host)
    server = server.rstrip("/").removesuffix("/v1")
    return f"{server}/v1/projects/{quote(project, safe=':')}/locations/{location}"


def _first_value(names: tuple[str, ...], variables: Mapping[str, str]) -> str:
    return variables.get(_first_set(names, variables) or "", "").strip()


def _first_set(names: tuple[str, ...], variables: Mapping[str, str]) -> str | None:
    return next((name for name in names if variables.get(name, "").strip()), None)

"""The settings of one replica of a model."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qs, urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    SecretStr,
    field_validator,
    model_validator,
)

from proxy.checkpoints import BASE, NEWEST, step_of
from proxy.errors import SetupError


class Settings(BaseModel):
    """A section of a config. Each field's docstring is its help text."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
        use_attribute_docstrings=True,
        protected_namespaces=(),  # Before 2.10, pydantic warns of `model_name`.
    )


HOST_AND_PORT = re.compile(r"([\w.-]+|\[[\w:.]+\])(:([1-5]?\d{1,4}|6[0-5]\d{3}))?")
PROXY_URL = re.compile(rf"https?://([^\s/]+@)?{HOST_AND_PORT.pattern}/?")


def _check_url(url: str) -> str:
    url = url.strip()
    parts = urlsplit(url)
    if "@" in url or parts.query or parts.fragment:
        raise ValueError("a URL may not hold a login, a query or a key; give the key as api_key")
    if parts.scheme not in ("http", "https") or not HOST_AND_PORT.fullmatch(parts.netloc):
        raise ValueError("write a whole URL, such as http://localhost:8000")
    return url.rstrip("/")


def _check_adapter(name: str) -> str:
    if (word := name.strip().lower()) in (NEWEST, BASE):
        return word
    if step_of(name.strip()) is None:
        raise ValueError(f"write {NEWEST}, {BASE}, or a name that ends in a step, such as step_100")
    return name.strip()


AnyCase = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)
Url = Annotated[str, AfterValidator(_check_url)]
UserPath = Annotated[Path, AfterValidator(lambda path: Path(os.path.expanduser(path)))]  # noqa: PTH111 - that one can raise
ReasoningEffort = Annotated[Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"], AnyCase]
PromptStyle = Annotated[Literal["compact", "full", "legacy"], AnyCase]
ServerType = Annotated[Literal["vllm", "sglang", "llamacpp", "openai", "local"], AnyCase]

UNNAMED_MODEL = "default"
_LOCAL_BATCH = 16
_AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")
# For a deployment's URL that names none: the last dated version that is no preview.
_AZURE_VERSION = "2024-10-21"
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class Sampling(Settings):
    """A model's sampling parameters. The defaults leave its distribution as it is.

    Null leaves a field out of requests.
    """

    temperature: float | None = Field(1.0, ge=0)
    """Training refuses 0, under which a cohort's matches would be alike."""
    top_p: float | None = Field(1.0, gt=0, le=1)
    """Draw only from the likeliest tokens that make up this share."""
    top_k: int | None = Field(-1, ge=-1)
    """Draw only from this many of the likeliest tokens; -1 for all."""
    min_p: float | None = Field(0.0, ge=0, le=1)
    """Draw no token that is less likely than this share of the likeliest."""
    repetition_penalty: float | None = Field(1.0, gt=0)
    """Above 1, tokens that have appeared become less likely."""
    presence_penalty: float | None = 0.0
    """Taken from the logit of each token that the reply holds."""
    frequency_penalty: float | None = 0.0
    """Taken from a token's logit for each time that the reply holds it."""
    seed: Literal["auto"] | None = "auto"
    """`auto` gives each call a seed of its own, drawn from env.seed. Null sends none."""

    @field_validator("seed", mode="before")
    @classmethod
    def _no_fixed_seed(cls, seed: object) -> object:
        if seed not in ("auto", None):
            raise ValueError("each call gets a seed of its own, drawn from env.seed; set that, or null here for none")
        return seed

    def explicit(self, seed: int) -> dict[str, Any]:
        """Every field for a request, since a server fills those that are left out from the model's own defaults."""
        fields = self.model_dump(exclude_none=True)
        return fields | {"seed": seed} if self.seed else fields

    def portable(self, seed: int) -> dict[str, Any]:
        """The fields that the user set, and those that hosted APIs know: they refuse any other."""
        wanted = self.model_fields_set | {"temperature", "top_p", "seed"}
        return {name: value for name, value in self.explicit(seed).items() if name in wanted}

    def reshaped_by(self) -> list[str]:
        """The fields, temperature aside, that change which tokens can be drawn or how often."""
        changed = self.model_dump(exclude_defaults=True, exclude_none=True, exclude={"temperature"})
        return [name for name, value in changed.items() if (name, value) != ("top_k", 0)]


class FamilySettings(Settings):
    """What a model's entry says of its family. Each part that is left unset is learnt from its tokenizer."""

    thinking_opens: str | None = Field(None, min_length=1)
    """The text with which its thinking begins."""
    thinking_closes: str | None = Field(None, min_length=1)
    """The text with which its thinking ends."""
    answer_opens: str | None = Field(None, min_length=1)
    """The header of its answer. Give one only if a reply without it has no answer."""
    starts_thinking: bool | None = None
    """Whether its replies begin inside the thinking."""
    turn_ends: Annotated[tuple[str, ...], BeforeValidator(lambda ends: [ends] if isinstance(ends, str) else ends)] = ()
    """The tokens that end its turn."""
    system_role: bool | None = None
    """Whether its template has a system role."""
    thinking_switch: str | None = Field(None, min_length=1)
    """The template's variable that turns thinking on."""
    effort_switch: str | None = Field(None, min_length=1)
    """The template's variable for the reasoning effort."""

    @model_validator(mode="after")
    def _markers_come_in_pairs(self) -> Self:
        if bool(self.thinking_opens) != bool(self.thinking_closes):
            raise ValueError("give both thinking_opens and thinking_closes, or neither")
        return self


class Endpoint(Settings):
    """The settings of one replica of a model: its address, its key, its limits and its prices."""

    base_url: Url | None = None
    """The server, such as http://localhost:9004/v1. A bare host gets /v1."""
    model_name: Annotated[str, AfterValidator(lambda name: name.strip())] = UNNAMED_MODEL
    """The name that the server knows the model by; for `local`, a Hugging Face name or a folder. `default` stands for
    the first model that a self-hosted server lists."""
    server_type: ServerType | None = None
    """vllm, sglang, llamacpp, openai (text only) or local (in this process). Unset: detected."""
    tokenizer_name: str | None = None
    """The model's tokenizer, where it has another name than the model."""
    family: FamilySettings = FamilySettings()
    """Overrides of what is learnt from the tokenizer: thinking_opens, thinking_closes, answer_opens, starts_thinking,
    turn_ends, system_role, thinking_switch and effort_switch."""
    api: Annotated[Literal["chat", "responses"], AnyCase] | None = None
    """For a hosted model: `chat` or `responses`. Unset: chat, unless the host asks for the other."""
    api_version: str | None = Field(None, pattern=r"^[\w.-]+$")
    """Azure's api-version, which base_url may also hold."""
    api_key: SecretStr = SecretStr("")
    """The key. Other users of the machine can see a flag, so prefer api_key_env or api_key_file."""
    api_key_env: str | None = Field(None, pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
    """The environment variable that holds the key."""
    api_key_file: UserPath | None = None
    """A file that holds the key. It wins over the other two, and a new key in it is picked up during a run."""
    headers: dict[str, SecretStr] = Field(default_factory=dict)
    """Further headers for every request. Their values count as secrets."""
    proxy: SecretStr | None = None
    """An HTTP proxy to go through, such as http://proxy:3128. Unset: that of HTTPS_PROXY or HTTP_PROXY."""
    ca_bundle: UserPath | None = None
    """A PEM file of the certificate authorities to trust. Unset: the system's."""
    timeout: float = Field(1200, gt=0)
    """Seconds that one request may take."""
    num_max_requests_at_once: int = Field(512, ge=1)
    """Slots for training calls. For `local` it is the batch size, and 16 unless set."""
    num_requests_for_eval: int = Field(64, ge=1)
    """Further slots, for evaluation alone."""
    requests_per_minute: float | None = Field(None, gt=0)
    """Calls start no faster than this, evenly spaced."""
    max_reply_tokens: int | None = Field(None, ge=1)
    """This model's reply limit, reasoning included. Unset: env.max_reply_tokens."""
    prompt_style: PromptStyle | None = None
    """This model's prompts: compact, full or legacy. Unset: env.prompt_style."""
    prompts_dir: UserPath | None = None
    """A folder of .jinja files for this model alone. With this or prompt_style, it does not get env.prompts_dir."""
    sampling: Sampling = Sampling()
    """temperature, top_p, top_k, min_p, the three penalties and seed. Null leaves a field out."""
    reasoning_effort: ReasoningEffort | None = None
    """For the chat template or the host: none, minimal, low, medium, high, xhigh or max."""
    extra_body: dict[str, JsonValue] = Field(default_factory=dict, repr=False)
    """Further fields for the body of every request."""
    input_price_per_million: float = Field(0, ge=0)
    """The price of a million prompt tokens, for max_cost."""
    cached_input_price_per_million: float | None = Field(None, ge=0)
    """The price of a million prompt tokens that the host had cached. Unset: that of any prompt token."""
    output_price_per_million: float = Field(0, ge=0)
    """The price of a million reply tokens, reasoning included."""
    adapter: Annotated[str, AfterValidator(_check_adapter)] | None = None
    """Which LoRA adapter to sample from, on vLLM or SGLang: `newest` for the step_N with the highest N, one such as
    step_100, or `base` for none. For `local` it picks among the files in weights_dir."""
    weights_dir: UserPath | None = None
    """For `local`: the folder whose newest step-N.safetensors is loaded before each batch. That file must hold every
    tensor that differs from the base model."""

    @model_validator(mode="before")
    @classmethod
    def _as_azure_s_portal_shows_it(cls, entry: Any) -> Any:
        """Take a URL that ends in a route or an api-version, and name the version that a deployment's URL needs."""
        if not isinstance(entry, dict) or not isinstance(entry.get("base_url"), str):
            return entry
        url, _, query = entry["base_url"].strip().partition("?")
        versions = parse_qs(query, keep_blank_values=True)
        if versions.keys() - {"api-version"}:
            return entry
        version = versions.get("api-version", [_AZURE_VERSION if "/openai/deployments/" in url else None])[0]
        if (version or entry.get("api_version")) and not urlsplit(url).path.strip("/"):
            url = f"{url.rstrip('/')}/openai"
        api = "responses" if url.endswith("/responses") else None
        implied = {name: value for name, value in (("api_version", version), ("api", api)) if value}
        return implied | entry | {"base_url": url.removesuffix("/chat/completions").removesuffix("/responses")}

    @field_validator("headers", mode="before")
    @classmethod
    def _headers_can_be_sent(cls, headers: object) -> object:
        if not isinstance(headers, dict):
            raise ValueError("write them as a mapping, such as {X-Title: mine}")
        texts = {name: str(value) if isinstance(value, int | float) else value for name, value in headers.items()}
        for name, value in texts.items():
            is_one_line = not isinstance(value, str) or (value.isascii() and value.isprintable())
            if not (_HEADER_NAME.fullmatch(str(name)) and is_one_line):
                raise ValueError("write each as `Name: value`, on one line of ASCII text")
        return texts

    @field_validator("proxy")
    @classmethod
    def _proxy_is_a_url(cls, proxy: SecretStr | None) -> SecretStr | None:
        if proxy and not PROXY_URL.fullmatch(proxy.get_secret_value()):
            raise ValueError("write an HTTP proxy's whole URL, such as http://proxy:3128")
        return proxy or None

    @field_validator("base_url", "tokenizer_name", mode="before")
    @classmethod
    def _blank_is_unset(cls, value: object) -> object:
        return None if value in ("", "none") else value

    @field_validator("api_key", mode="before")
    @classmethod
    def _key_is_text(cls, value: object) -> object:
        return "" if value is None else str(value) if isinstance(value, int) else value

    @field_validator("base_url")
    @classmethod
    def _bare_host_means_v1(cls, url: str | None) -> str | None:
        if not url or (parts := urlsplit(url)).path:
            return url
        return f"{url}/openai/v1" if str(parts.hostname).endswith(_AZURE_HOSTS) else f"{url}/v1"

    @property
    def label(self) -> str:
        return self.base_url or "local"

    @property
    def is_azure(self) -> bool:
        return bool(self.api_version) or str(urlsplit(self.label).hostname).endswith(_AZURE_HOSTS)

    @property
    def pinned_adapter(self) -> str | None:
        return None if self.adapter == NEWEST else self.adapter

    def price_of(self, read: float, cached: float, written: float) -> float:
        """The price of so many tokens. Those that were `cached` are among those that were `read`."""
        full, reduced = self.input_price_per_million, self.cached_input_price_per_million
        of_prompt = (read - cached) * full + cached * (full if reduced is None else reduced)
        return (of_prompt + written * self.output_price_per_million) / 1e6

    @property
    def slots(self) -> int:
        """How many training calls it may hold at once."""
        if self.server_type == "local" and "num_max_requests_at_once" not in self.model_fields_set:
            return _LOCAL_BATCH
        return self.num_max_requests_at_once

    def read_key(self) -> str:
        key = self.api_key.get_secret_value()
        if self.api_key_file:
            try:
                key = self.api_key_file.read_text(encoding="utf-8-sig")
            except (OSError, UnicodeError) as error:
                raise SetupError(
                    f"Cannot read the api_key_file of {self.label} ({type(error).__name__}). "
                    "Name a UTF-8 file that holds the key alone."
                ) from None
        elif self.api_key_env:
            key = os.environ.get(self.api_key_env, "")
        key = key.strip()
        # Neither setting is quoted: a common slip is to put the key itself there.
        if not key and (self.api_key_file or self.api_key_env):
            source = "file that api_key_file" if self.api_key_file else "variable that api_key_env"
            raise SetupError(f"{self.label} has no key: the {source} names is empty or unset. Set it.")
        if not (key.isascii() and key.isprintable()):
            raise SetupError(f"The key of {self.label} is not one line of ASCII text. Give the key alone.")
        return key

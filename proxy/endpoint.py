"""The settings of one replica of a model."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    SecretStr,
    field_validator,
)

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


def _check_url(url: str) -> str:
    url = url.strip()
    parts = urlsplit(url)
    if "@" in url or parts.query or parts.fragment:
        raise ValueError("a URL may not hold a login, a query or a key; give the key as api_key")
    if parts.scheme not in ("http", "https") or not HOST_AND_PORT.fullmatch(parts.netloc):
        raise ValueError("write a whole URL, such as http://localhost:8000")
    return url.rstrip("/")


AnyCase = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)
Url = Annotated[str, AfterValidator(_check_url)]
UserPath = Annotated[Path, AfterValidator(lambda path: Path(os.path.expanduser(path)))]  # noqa: PTH111 - that one can raise
ReasoningEffort = Annotated[Literal["none", "minimal", "low", "medium", "high", "xhigh"], AnyCase]
ServerType = Annotated[Literal["vllm", "sglang", "llamacpp", "openai", "local"], AnyCase]

UNNAMED_MODEL = "default"
_LOCAL_BATCH = 16


class Sampling(Settings):
    """A model's sampling parameters. The defaults leave its distribution as it is.

    Null leaves a field out of requests.
    """

    temperature: float | None = Field(1.0, ge=0)
    top_p: float | None = Field(1.0, gt=0, le=1)
    top_k: int | None = Field(-1, ge=-1)
    min_p: float | None = Field(0.0, ge=0, le=1)
    repetition_penalty: float | None = Field(1.0, gt=0)
    presence_penalty: float | None = 0.0
    frequency_penalty: float | None = 0.0
    seed: Literal["auto"] | None = "auto"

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


class Endpoint(Settings):
    """The settings of one replica of a model: its address, its key, its limits and its prices."""

    base_url: Url | None = None
    """The server, such as http://localhost:9004/v1."""
    model_name: Annotated[str, AfterValidator(lambda name: name.strip())] = UNNAMED_MODEL
    """The name that the server knows the model by; for `local`, a Hugging Face name or a folder."""
    server_type: ServerType | None = None
    """vllm, sglang, llamacpp, openai (text only) or local (in this process). Unset: detected."""
    tokenizer_name: str | None = None
    """The model's tokenizer, where it has another name than the model."""
    api_key: SecretStr = SecretStr("")
    """The key. Other users of the machine can see a flag, so prefer api_key_env or api_key_file."""
    api_key_env: str | None = Field(None, pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
    """The environment variable that holds the key."""
    api_key_file: UserPath | None = None
    """A file that holds the key. A new key in it is picked up during a run."""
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
    sampling: Sampling = Sampling()
    """temperature, top_p, top_k, min_p, the three penalties and seed. Null leaves a field out."""
    reasoning_effort: ReasoningEffort | None = None
    """Sent with chat requests: none, minimal, low, medium, high or xhigh."""
    extra_body: dict[str, JsonValue] = Field(default_factory=dict, repr=False)
    """Further fields for the body of every request."""
    input_price_per_million: float = Field(0, ge=0)
    """The price of a million prompt tokens, for max_cost."""
    output_price_per_million: float = Field(0, ge=0)
    """The price of a million reply tokens, reasoning included."""
    adapter: Annotated[Literal["newest"], AnyCase] | None = None
    """`newest`: sample from the model's LoRA adapter named step_N with the highest N, on vLLM or SGLang."""
    weights_dir: UserPath | None = None
    """For `local`: the folder whose newest step-N.safetensors is loaded before each batch."""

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
        return f"{url}/v1" if url and not urlsplit(url).path else url

    @property
    def label(self) -> str:
        return self.base_url or "local"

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

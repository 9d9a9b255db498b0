"""What identifies a run or a baseline, and the names of their files."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

from ..model.aliases import known_aliases
from ..settings import Settings

DEFAULT_METHOD = Settings().method


def method_words(method: Mapping[str, Any]) -> list[str]:
    """How the method departs from the default, such as ["bfloat16", "chat"]."""
    spelt = {"dtype": "{}", "suffix": "suffix={!r}", "edit": "edit={}"}
    return [
        spelt.get(name, name.replace("_", "-")).format(value)
        for name, value in method.items()
        if value != DEFAULT_METHOD.get(name)
    ]


def label_of(model: str, method: Mapping[str, Any]) -> str:
    words = method_words(method)
    return f"{model} ({', '.join(words)})" if words else model


def file_stem(model: str, method: Mapping[str, Any], *rest: Any) -> str:
    """Readable, safe on any file system, and different for each model, method and whatever else is given."""
    digest = hashlib.sha256(json.dumps([model, method, *rest], sort_keys=True).encode()).hexdigest()[:8]
    short = model if model in known_aliases() else re.split(r"[/\\]", model)[-1]
    words = [word.partition("=")[0] for word in method_words(method)]
    return re.sub(r"[^A-Za-z0-9._-]+", "-", "-".join([short[:60], *words, digest])).lstrip(".-")

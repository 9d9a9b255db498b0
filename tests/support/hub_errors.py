"""The errors that the Hub's client raises, made without a request."""

from unittest.mock import Mock

from huggingface_hub import errors


def hub_error(name):
    kind = getattr(errors, name)
    if issubclass(kind, errors.HfHubHTTPError) and kind is not errors.LocalEntryNotFoundError:
        return kind("Client Error. (Request ID: 1)\n\nMany more lines.", response=Mock(headers={}))
    return kind("Connection failed.\nMany more lines.")

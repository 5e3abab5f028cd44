"""Texts to token ids, without the second and more that loading a vocabulary of 256,000 takes.

Byte-pair encoding only ever joins pieces of the text. So a tokenizer that has just the tokens that occur in a text, and
the merges among them, gives the same ids. They are looked up in sorted tables, which are made once for each model.
"""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from geosam3d.core.arrays import Array
from geosam3d.core.errors import ModelError
from geosam3d.io.cache import Arrays, user_cache

_MOST_LETTERS = 100  # in a token
_END = b"."  # after each token in the table, since NumPy drops trailing zero bytes


def load_tokenizer(path: Path, length: int) -> Callable[[str], list[int]]:
    """From a `tokenizer.json`. Every text is cut or padded to `length` ids."""
    try:
        identity = str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns
        tokenizer_for = user_cache().get("tokens", identity, partial(_tables, path), _reader)
        whole = None if tokenizer_for else Tokenizer.from_file(str(path))
    except Exception as error:  # the library raises nothing narrower
        raise ModelError(f"{path} cannot be read ({error}). Delete it and download it again.") from error

    def encode(text: str) -> list[int]:
        text = text[: _MOST_LETTERS * length].encode(errors="replace").decode()  # a shell can pass half a letter
        tokenizer: Any = tokenizer_for(text) if tokenizer_for else whole
        tokenizer.enable_truncation(length)
        tokenizer.enable_padding(length=length, pad_id=(tokenizer.padding or {}).get("pad_id", 0))
        return list(tokenizer.encode(text).ids)

    return encode


def _tables(path: Path) -> Arrays:
    """Empty for a kind of tokenizer whose tokens are not plain pieces of the normalised text."""
    settings = json.loads(path.read_bytes())
    model = settings["model"]
    steps = {step["type"] for step in (settings["normalizer"], settings["pre_tokenizer"]) if step}
    is_marked = model.get("continuing_subword_prefix") or model.get("end_of_word_suffix")
    if model["type"] != "BPE" or not steps <= {"Replace", "Split"} or is_marked:
        return {}
    ids = model["vocab"]
    pairs = (each.split(" ") if isinstance(each, str) else each for each in model["merges"])
    merges = np.array([(ids[left], ids[right], ids[left + right]) for left, right in pairs], np.int32).reshape(-1, 3)
    always = [*(each["content"] for each in settings["added_tokens"]), *(f"<0x{byte:02X}>" for byte in range(256))]
    model["vocab"] = {token: ids[token] for token in [*always, model["unk_token"]] if token in ids}
    model["merges"] = []
    tokens = np.array([token.encode() + _END for token in ids])
    order = np.argsort(tokens)
    return {
        "settings": np.frombuffer(json.dumps(settings).encode(), np.uint8),
        "tokens": tokens[order],
        "ids": np.array(list(ids.values()), np.int32)[order],
        "merges": merges,  # (M, 3) the ids of two tokens and of the one that they make, the first to be tried first
    }


def _reader(tables: Arrays) -> Callable[[str], Tokenizer] | None:
    if not tables:
        return None
    settings = tables["settings"].tobytes().decode()
    normalizer = Tokenizer.from_str(settings).normalizer
    tokens, ids, merges = tables["tokens"], tables["ids"], tables["merges"]

    def tokenizer_for(text: str) -> Tokenizer:
        found = _tokens_in(normalizer.normalize_str(text) if normalizer else text, tokens, ids)
        small = json.loads(settings)
        small["model"]["vocab"] |= {token: number for number, token in found.items()}
        joining = merges[np.isin(merges[:, 2], list(found))].tolist()
        small["model"]["merges"] = [[found[left], found[right]] for left, right, _ in joining]
        return Tokenizer.from_str(json.dumps(small))

    return tokenizer_for


def _tokens_in(text: str, tokens: Array, ids: Array) -> dict[int, str]:
    longest = tokens.itemsize
    pieces = {text[start : start + size].encode() + _END for start in range(len(text)) for size in range(1, longest)}
    wanted = np.array([piece for piece in pieces if len(piece) <= longest], tokens.dtype)
    places = np.searchsorted(tokens, wanted).clip(max=len(tokens) - 1)
    return {int(ids[at]): tokens[at].removesuffix(_END).decode() for at in places[tokens[places] == wanted]}

"""Tokenises chats. Only the chat template can produce a control token, never judged text."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

from tokenizers import Tokenizer

_SLOT = "RUBRICJUDGE_SLOT"
# Some templates print today's date, which would make verdicts vary by day.
_FIXED_DATE = "{% macro strftime_now(format) %}01 July 2025{% endmacro %}"


class ChatTokens:
    def __init__(self, tokenizer: Any) -> None:
        if not tokenizer.chat_template:
            raise ValueError("it has no chat template; choose an instruction-tuned model")
        self._tokenizer = tokenizer
        self._template = _FIXED_DATE + tokenizer.get_chat_template()
        # `split_special_tokens` would miss tokens such as <think>, which are added but not special.
        whole = tokenizer.backend_tokenizer
        added = whole.get_added_tokens_decoder()
        self._control = {number for number, token in added.items() if token.special}
        self._plain = Tokenizer(whole.model)
        self._plain.normalizer, self._plain.pre_tokenizer = whole.normalizer, whole.pre_tokenizer

    def chat(self, turns: Sequence[str]) -> list[int]:
        """Tokens for alternating user and model turns, ending where the model's reply starts."""
        roles = zip(cycle(("user", "assistant")), turns)
        frame = self._tokenizer.apply_chat_template(
            [{"role": role, "content": _SLOT} for role, _ in roles],
            chat_template=self._template,
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
        )
        opening, *closings = frame.split(_SLOT)
        tokens = self._markup(opening)
        for turn, closing in zip(turns, closings, strict=True):
            tokens += self._text(turn) + self._markup(closing)
        return tokens

    def spellings(self, word: str) -> list[int]:
        """The single tokens that spell a word, in any usual case, with or without a space."""
        # A lone letter keeps its case: "a" is a word, not the option A.
        cases = {word} if len(word) == 1 else {word.lower(), word.capitalize(), word.upper()}
        spelt = (self._text(space + case) for case in cases for space in ("", " "))
        return sorted({tokens[0] for tokens in spelt if len(tokens) == 1})

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.backend_tokenizer.decode(tokens, skip_special_tokens=True))

    def _markup(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False))

    def _text(self, text: str) -> list[int]:
        # A lone surrogate has no UTF-8 form, so the model reads its escape.
        readable = text.encode("utf-8", "backslashreplace").decode()
        return [safe for token in self._encode(readable) for safe in self._defused(token)]

    def _defused(self, token: int) -> list[int]:
        """Split a control token into its characters: some tokenizers make one from plain text."""
        if token not in self._control:
            return [token]
        spelling = self._plain.id_to_token(token) or ""
        return [part for letter in spelling for part in self._encode(letter)]

    def _encode(self, text: str) -> list[int]:
        return list(self._plain.encode(text, add_special_tokens=False).ids)

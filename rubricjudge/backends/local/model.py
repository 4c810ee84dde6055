"""A language model in this process: next-token probabilities, hidden states and short replies.

Importing this imports torch. Call it only through `worker.in_worker`: it isn't thread-safe.
"""

import inspect
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import huggingface_hub.utils.logging as hub_logging
import torch
import transformers
import transformers.utils.logging as transformers_logging

from rubricjudge.backends.calls import Answer, CallFailed, Question, Reading
from rubricjudge.backends.local import int8
from rubricjudge.backends.local.device import place, place_in_int8
from rubricjudge.backends.local.download import Source, fetch, fingerprint, say
from rubricjudge.backends.local.layers import Tap, probed_layers
from rubricjudge.backends.local.precision import FULL
from rubricjudge.backends.local.store import TensorStore
from rubricjudge.backends.local.tokens import ChatTokens
from rubricjudge.backends.local.tree import TokenTree, shared_length
from rubricjudge.backends.local.worker import checkpoint
from rubricjudge.model.usage import Usage
from rubricjudge.model.verdict import Fault

_log = logging.getLogger("rubricjudge")

# Reading a long prompt in steps bounds the memory that attention takes.
_TOKENS_A_STEP = 512


class _Output(NamedTuple):
    """At a chat's last token. There are no logits if the model was stopped at a middle layer."""

    logits: torch.Tensor | None
    states: dict[int, list[float]]


class LocalModel:
    """A model that keeps the last chat's KV cache, so a prefix shared with it is read once.

    With a `store`, the KV cache of a prompt's worked examples also outlives the process.
    """

    def __init__(self, network: Any, tokenizer: Any, store: TensorStore | None = None) -> None:
        self.tokens = ChatTokens(tokenizer)
        self.context: int = network.config.get_text_config().max_position_embeddings
        self._network = network
        self._takes_trees = _takes_trees(network)
        if not self._takes_trees:
            _log.info("This model's attention can't take our mask, so criteria go one at a time.")
        # Other models may have more to remember than keys and values.
        self._store = store if self._takes_trees else None
        # transformers is renaming this argument, and warns about the old name.
        renamed = "cache" in inspect.signature(network.forward).parameters
        self._cache_argument = "cache" if renamed else "past_key_values"
        ends = network.generation_config.eos_token_id
        self._ends = {tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}
        for module in network.modules():
            if isinstance(module, torch.nn.Linear):
                module.register_forward_pre_hook(lambda *_: checkpoint())
        self.forget()

    def forget(self) -> None:
        self._read: list[int] = []
        self._cache: Any = transformers.DynamicCache()
        self._stopped_at: int | None = None  # The cache lacks the layers after this one.

    def read(
        self, questions: Sequence[Question], *, with_states: bool = False, may_stop: bool = False
    ) -> list[Answer[Reading]]:
        """For each question and each of its words, the probability that the reply starts so.

        `with_states` adds the hidden states of the layers that suit a probe. With `may_stop`, if
        every question wants a layer's state, the model stops there and gives no probabilities.
        """
        wanted = [question.layer for question in questions if question.layer]
        layers = {*wanted, *(probed_layers(self._network) if with_states else ())}
        stops = may_stop and len(wanted) == len(questions)
        tap = Tap(self._network, sorted(layers), max(layers) if stops else None)
        chats = [self.tokens.chat(question.turns) for question in questions]
        batches = [chats] if self._takes_trees else [[chat] for chat in chats]
        examples = self._examples(questions[0].turns, chats[0]) if self._store else []
        read = [each for batch in batches for each in self._after(batch, tap, examples)]
        return [
            Answer(Reading([] if logits is None else self._chances(logits, q.words), states), usage)
            for q, ((logits, states), usage) in zip(questions, read, strict=True)
        ]

    def write(self, turns: Sequence[str], limit: int) -> Answer[str]:
        """Write the next turn by greedy decoding. A turn cut at `limit` tokens ends in `...`."""
        prompt = self.tokens.chat(turns)
        token, usage = self._likeliest(prompt)
        written: list[int] = []
        room = min(limit, self.context - len(prompt))
        while token not in self._ends and len(written) < room:
            written.append(token)
            token, _ = self._likeliest(prompt + written)
        text = self.tokens.decode(written).strip() + ("" if token in self._ends else "...")
        return Answer(text, usage + Usage(output_tokens=len(written)))

    def _likeliest(self, chat: list[int]) -> tuple[int, Usage]:
        [((logits, _), usage)] = self._after([chat], Tap(self._network))
        assert logits is not None
        return int(logits.argmax()), usage

    def _chances(self, logits: torch.Tensor, words: Sequence[str]) -> list[float]:
        chances = logits.cpu().double().softmax(-1)
        return [float(chances[self.tokens.spellings(word)].sum()) for word in words]

    @torch.inference_mode()
    def _after(
        self, chats: list[list[int]], tap: Tap, examples: Sequence[int] = ()
    ) -> list[tuple[_Output, Usage]]:
        """For each chat, the logits of the token that follows it, and the tapped states."""
        self._validate_no_overflow(max(map(len, chats)))
        if tap.stop_at != self._stopped_at:
            self.forget()
            self._stopped_at = tap.stop_at
        tree = TokenTree(chats)
        outputs: dict[int, _Output] = {}
        try:
            to_store = not self._read and not self._restore(examples)
            # The cache holds no logits, so each chat's last token is read even if it is cached.
            kept = min(shared_length(self._read, tree.tokens), *tree.ends)
            self._drop(len(self._read) - kept)
            for start, stop in _steps(kept, len(examples), len(tree.tokens)):
                outputs |= self._step(tree, start, stop, tap)
            self._drop(len(tree.tokens) - len(chats[0]))
        except BaseException as error:
            # After a failure mid-pass, only some layers have cached the new tokens.
            self.forget()
            # The traceback holds the pass's tensors, and a retry may need their memory.
            raise error.with_traceback(None) from None
        self._read = chats[0]
        if to_store:
            self._save(examples)
        added = [
            stop - start for start, stop in pairwise([kept, *tree.starts[1:], len(tree.tokens)])
        ]
        return [
            (outputs[end], Usage(calls=1, input_tokens=size, cached_input_tokens=size - new))
            for end, size, new in zip(tree.ends, map(len, chats), added, strict=True)
        ]

    def _step(self, tree: TokenTree, start: int, stop: int, tap: Tap) -> dict[int, _Output]:
        """Read `tree.tokens[start:stop]`. Returns outputs by index, for tokens that end a chat."""
        ends = sorted({end for end in tree.ends if start <= end < stop})
        inputs = {
            "input_ids": torch.tensor([tree.tokens[start:stop]]),
            "logits_to_keep": torch.tensor(ends or [stop - 1]) - start,
        }
        if stop > tree.ends[0] + 1:
            inputs["position_ids"] = torch.tensor([tree.positions[start:stop]])
            inputs["attention_mask"] = tree.visible(start, stop)[None, None]
        placed = {name: tensor.to(self._network.device) for name, tensor in inputs.items()}
        wanted, logits = placed["logits_to_keep"], None
        with tap.at(wanted) as states:
            output = self._network(**placed, use_cache=True, **{self._cache_argument: self._cache})
            logits = output.logits[0]
            # A model that ignores `logits_to_keep` gives them for every token.
            logits = logits[wanted] if len(logits) == stop - start else logits
        return {
            end: _Output(
                None if logits is None else logits[row],
                {layer: rows[row] for layer, rows in states.items()},
            )
            for row, end in enumerate(ends)
        }

    def _examples(self, turns: Sequence[str], chat: list[int]) -> list[int]:
        """The chat's tokens before its last turn, if there are earlier turns."""
        *earlier, _ = turns
        return chat[: shared_length(chat, self.tokens.chat([*earlier, ""]))] if earlier else []

    def _restore(self, examples: Sequence[int]) -> bool:
        """Fill the empty KV cache from the store. False if it lacks these examples."""
        stored = self._store and self._store.get(self._examples_name(), examples)
        if not stored:
            return False
        for layer in range(len(stored) // 2):
            self._cache.update(stored[f"keys.{layer}"], stored[f"values.{layer}"], layer)
        self._read = list(examples)
        return True

    def _save(self, examples: Sequence[int]) -> None:
        if self._store and examples:
            tensors = {
                f"{part}.{index}": getattr(layer, part)[..., : len(examples), :].contiguous()
                for index, layer in enumerate(self._cache.layers)
                for part in ("keys", "values")
            }
            self._store.put(self._examples_name(), tensors, examples)

    def _examples_name(self) -> str:
        return f"examples.{self._stopped_at or 'all'}"

    def _drop(self, count: int) -> None:
        if count:
            self._cache.crop(-count)

    def _validate_no_overflow(self, length: int) -> None:
        if length > self.context:
            message = (
                f"the text is {length:,} tokens and this model reads {self.context:,}; "
                "shorten or split the task, or choose a model with a longer context"
            )
            raise CallFailed(Fault(kind="context_overflow", message=message, retryable=False))


@cache
def load(source: Source, precision: str) -> LocalModel:
    """The process's one copy of a model, downloaded first if need be."""
    with _quiet():
        folder = fetch(source)
        options: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
        loader: Any = transformers.AutoModelForCausalLM
        network, report = loader.from_pretrained(
            folder, dtype="auto", use_safetensors=True, output_loading_info=True, **options
        )
        if missing := report["missing_keys"]:
            # transformers fills them with random numbers, and only warns.
            raise ValueError(f"its files lack some weights, such as {min(missing)}")
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **options)
        return LocalModel(network, tokenizer, _place(network, folder, precision))


def _place(network: Any, folder: Path, precision: str) -> TensorStore | None:
    """Make the network ready to run. In int8, returns the store that has its weights."""
    if precision != FULL:
        if int8.is_supported():
            store = TensorStore(folder, _identity(network, folder))
            place_in_int8(network, store)
            return store
        note = "This build of torch can't compute in int8, so the judge runs at full precision."
        _log.info(note)
        say(note)
    place(network)
    return None


def _identity(network: Any, folder: Path) -> object:
    """All that stored numbers depend on."""
    # Some tools give every file one date, so the fingerprint alone could miss an edit.
    sample = [weights.flatten()[:16].tolist() for weights in network.parameters()]
    versions = int8.FORMAT, torch.__version__, transformers.__version__
    return fingerprint(folder), sample, network.config.to_json_string(), versions


def _steps(start: int, boundary: int, stop: int) -> Iterator[tuple[int, int]]:
    """Spans to read. None crosses `boundary`, so stored examples round as fresh ones do."""
    before = range(start, boundary, _TOKENS_A_STEP)
    return pairwise([*before, *range(max(start, boundary), stop, _TOKENS_A_STEP), stop])


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence Hugging Face's warnings and progress bars, then restore the user's settings."""
    libraries: list[Any] = [transformers_logging, hub_logging]
    levels = [library.get_verbosity() for library in libraries]
    for library in libraries:
        library.set_verbosity_error()
    bars: Any = transformers_logging
    had_bars = bars.is_progress_bar_enabled()
    bars.disable_progress_bar()
    try:
        yield
    finally:
        for library, level in zip(libraries, levels, strict=True):
            library.set_verbosity(level)
        if had_bars:
            bars.enable_progress_bar()


def _takes_trees(network: Any) -> bool:
    """Whether several chats can be read in one pass, as a `TokenTree`.

    Our attention mask must be all that decides what a token sees, which rules out models with a
    sliding window or a recurrent state.
    """
    config = network.config.get_text_config()
    kinds = getattr(config, "layer_types", None)
    whole = set(kinds) == {"full_attention"} if kinds else not getattr(config, "sliding_window", 0)
    masked = network.is_backend_compatible() and config._attn_implementation == "sdpa"
    return bool(whole and masked)

"""Criteria read together get the answers that they would get alone."""

import pytest
import torch
import transformers

from rubricjudge.backends.calls import Question
from rubricjudge.backends.local import device
from rubricjudge.backends.local import model as local_model
from rubricjudge.backends.local.download import fetch, find_source
from rubricjudge.backends.local.tree import TokenTree
from tests import SMALL_MODEL

pytestmark = pytest.mark.usefixtures("small_model")
SMALL = find_source(SMALL_MODEL)
TEXTS = ["Is grass green?", "Is grass red?", "Name a city.", "Is grass red?", "Is grass red, Sam?"]
QUESTIONS = [Question([f"Be brief. {text} Yes or No."], ["Yes", "No"]) for text in TEXTS]


def alone(network, tokens):
    """Each question's probabilities from a plain pass, with no cache and no mask."""
    for turns, words, *_ in QUESTIONS:
        with torch.inference_mode():
            chances = network(torch.tensor([tokens.chat(turns)])).logits[0, -1].softmax(-1)
        expected = [float(chances[tokens.spellings(word)].sum()) for word in words]
        yield pytest.approx(expected, rel=1e-3)


def test_a_token_sees_its_own_sequence_alone():
    tree = TokenTree([[1, 2, 3], [1, 4, 5], [1, 4, 6], [1, 2, 3]])
    assert (tree.tokens, tree.positions) == ([1, 2, 3, 4, 5, 6], [0, 1, 2, 1, 2, 2])
    assert tree.ends == [2, 4, 5, 2]
    seen = [torch.tensor(tree.tokens)[row].tolist() for row in tree.visible(2, 6)]
    assert seen == [[1, 2, 3], [1, 4], [1, 4, 5], [1, 4, 6]]


@pytest.mark.parametrize("step", [7, 512])
def test_widened_weights_read_together_and_in_steps_equal_plain_float32(monkeypatch, step):
    monkeypatch.setattr(device, "_is_native", lambda *_: False)
    monkeypatch.setattr(local_model, "_TOKENS_A_STEP", step)
    ours = local_model.load.__wrapped__(SMALL, "full")
    plain = transformers.AutoModelForCausalLM.from_pretrained(fetch(SMALL), dtype=torch.float32)
    expected = list(alone(plain, ours.tokens))
    assert [answer.value.chances for answer in ours.read(QUESTIONS)] == expected
    # Again, over what the first reading left in the cache.
    assert [answer.value.chances for answer in ours.read(QUESTIONS[::-1])] == expected[::-1]


def test_questions_take_one_pass_and_usage_counts_what_it_read():
    model, read = local_model.load(SMALL, "full"), []
    model.forget()
    embeddings = model._network.get_input_embeddings()
    with embeddings.register_forward_pre_hook(lambda _, inputs: read.append(inputs[0].numel())):
        usages = [answer.usage for answer in model.read(QUESTIONS)]
    assert read == [sum(usage.input_tokens - usage.cached_input_tokens for usage in usages)]
    assert read[0] < sum(usage.input_tokens for usage in usages) / 2


def test_a_model_with_a_sliding_window_keeps_it():
    tokenizer = transformers.AutoTokenizer.from_pretrained(fetch(SMALL))
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2}
    config = transformers.MistralConfig(
        vocab_size=len(tokenizer), sliding_window=4, initializer_range=0.3, **sizes, **heads
    )
    network = transformers.MistralForCausalLM(config).eval()
    ours = local_model.LocalModel(network, tokenizer)
    expected = list(alone(network, ours.tokens))
    assert [answer.value.chances for answer in ours.read(QUESTIONS)] == expected


def test_a_model_that_stops_at_a_layer_gives_the_state_of_a_plain_whole_pass():
    folder = fetch(SMALL)
    network = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    ours = local_model.LocalModel(network, transformers.AutoTokenizer.from_pretrained(folder))
    expected = {17: [], 20: []}  # of its 30 layers
    for question in QUESTIONS:
        with torch.inference_mode():
            tokens = torch.tensor([ours.tokens.chat(question.turns)])
            hidden = network(tokens, output_hidden_states=True).hidden_states
        for layer, states in expected.items():
            state = hidden[layer][0, -1]
            states.append(pytest.approx((state / state.norm() * 24).tolist(), abs=0.01))  # 576 wide
    whole = [answer.value for answer in ours.read(QUESTIONS, with_states=True)]
    assert {layer: [each.states[layer] for each in whole] for layer in expected} == expected
    assert [each.chances for each in whole] == list(alone(network, ours.tokens))

    ran = []
    network.model.layers[17].register_forward_hook(lambda *_: ran.append(18))
    probed = [question._replace(layer=17) for question in QUESTIONS]
    for order in (1, -1):  # The second reuses a KV cache that lacks the later layers.
        stopped = ours.read(probed[::order], may_stop=True)
        assert [answer.value.states[17] for answer in stopped] == expected[17][::order]
    assert not ran
    mixed = ours.read([probed[0], QUESTIONS[1]], may_stop=True)
    assert mixed[0].value.states[17] == expected[17][0]
    assert mixed[1].value.chances == list(alone(network, ours.tokens))[1]

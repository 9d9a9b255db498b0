"""Joining, the fork, special tokens and chat templates, on tokenizers made to be awkward."""

from copy import deepcopy

import pytest
from families import QUERIES, word_tokenizer
from tokenizers import Tokenizer, decoders, models, normalizers, processors

from forcedprobe import ForcedProbeError, Query
from forcedprobe.data.chat import chat_lead, template_date
from forcedprobe.data.tokens import LeftOut, encode, encode_all, misspelt
from forcedprobe.settings import Settings


def sentencepiece(merges=(), template="<s> $A", chat_template=None):
    """Single letters with a space mark at the start of the text, as in Llama's, and the given merges."""
    from transformers import PreTrainedTokenizerFast

    pieces = ["<s>", "</s>", *"▁abcdxy[]:X.", *map("".join, merges)]
    core = Tokenizer(models.BPE({piece: index for index, piece in enumerate(pieces)}, list(merges)))
    core.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    core.post_processor = processors.TemplateProcessing(template, special_tokens=[("<s>", 0), ("</s>", 1)])
    core.decoder = decoders.Metaspace()
    return PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<s>", eos_token="</s>", chat_template=chat_template
    )


def spelt(query, tokenizer, **options):
    """Both sequences, with a bar after the token at which the prompt's state is read."""
    encoding = encode(query, tokenizer, Settings(**options))
    both = map(tokenizer.convert_ids_to_tokens, (encoding.correct, encoding.incorrect))
    cut = encoding.prompt_length
    return [" ".join([*tokens[:cut], "|", *tokens[cut:]]) for tokens in both]


def test_the_whole_text_is_tokenized_so_an_answer_gains_no_space_or_bos():
    tokenizer = sentencepiece([("▁", "x"), ("▁", "y")])
    assert tokenizer.convert_ids_to_tokens(tokenizer(" x").input_ids) == ["<s>", "▁", "▁x"]
    assert spelt(Query("a  ", " x ", "y"), tokenizer) == ["<s> ▁ a | ▁x", "<s> ▁ a | ▁y"]


def test_only_the_prompts_trailing_spaces_are_stripped():
    encoding = encode(Query(" It is\n ", "the", "of"), word_tokenizer(), Settings())
    assert word_tokenizer().decode(encoding.correct) == "<s> It is\n the"


@pytest.mark.parametrize(("template", "start"), [("<s> $A", "<s> ▁"), ("$A", "▁"), ("<s> $A </s>", "<s> ▁")])
def test_a_bos_is_there_if_the_tokenizer_adds_one_and_an_eos_never_is(template, start):
    assert spelt(Query("a", "x", "y"), sentencepiece(template=template))[0] == f"{start} a | ▁ x"


def test_the_prompt_is_read_before_a_token_that_merges_with_an_answer():
    tokenizer = sentencepiece([("b", "▁"), ("b▁", "x")])
    assert spelt(Query("ab", "x", "y"), tokenizer) == ["<s> ▁ a | b▁x", "<s> ▁ a | b▁ y"]
    assert encode(Query("ab", "x", "y"), tokenizer, Settings()).fork == 3


def test_a_prompt_that_merges_whole_is_left_out():
    tokenizer = sentencepiece([("▁", "a"), ("▁a", "▁"), ("▁a▁", "x")], template="$A")
    with pytest.raises(LeftOut, match="whole prompt merges"):
        encode(Query("a", "x", "y"), tokenizer, Settings())


def test_the_fork_is_the_first_position_at_which_the_answers_differ():
    encoding = encode(QUERIES[0], word_tokenizer(), Settings())
    assert encoding.answer_lengths == (4, 4)
    assert encoding.fork == encoding.prompt_length + 2
    assert word_tokenizer().convert_ids_to_tokens(encoding.fork_tokens) == ["1", "9"]


@pytest.mark.parametrize("suffix", ["", "."])
@pytest.mark.parametrize("incorrect", ["x", "xy"])
def test_answers_with_no_fork_are_left_out_even_with_a_suffix(incorrect, suffix):
    with pytest.raises(LeftOut, match="no fork"):
        encode(Query("a", "x", incorrect), sentencepiece(), Settings(suffix=suffix))


def test_single_token_counts_the_answer_without_the_suffix():
    tokenizer = sentencepiece([("▁", "x"), ("▁", "y")])
    assert spelt(Query("a", "x", "y"), tokenizer, single_token=True, suffix=".")[0] == "<s> ▁ a | ▁x ."
    with pytest.raises(LeftOut, match="several tokens"):
        encode(Query("a", "x", "yy"), tokenizer, Settings(single_token=True))


def test_a_query_whose_suffix_merges_with_an_answer_is_left_out_with_its_twin():
    # The full stop merges with "x" only after the prompt "a".
    tokenizer = sentencepiece([("a", "▁"), ("a▁", "x"), ("a▁x", ".")])
    queries = [
        Query("ba", "x", "y", id="merged", group="twins"),
        Query("b", "y", "x", id="twin", group="twins"),
        Query("b", "c", "d", id="relative", group="twins"),
        Query("b", "y", "x", id="stranger", group="other"),
    ]
    encodings, left_out = encode_all(queries, tokenizer, Settings(suffix="."), None)
    assert [encoding.query.id for encoding in encodings] == ["relative", "stranger"]
    assert "end on different tokens" in left_out["merged"]
    assert "its twin" in left_out["twin"]
    assert encode_all(queries, tokenizer, Settings(), None)[1] == {}


def test_it_is_an_error_if_every_query_is_left_out():
    with pytest.raises(ForcedProbeError, match=r"No query can be measured.*q0 \(an answer has several"):
        encode_all(QUERIES[:1], word_tokenizer(), Settings(single_token=True), None)


def test_the_context_must_hold_the_longer_answer_and_the_suffix():
    query = [Query("a", "x", "yy", id="edge")]
    assert encode_all(query, sentencepiece(), Settings(), 6)[0][0].length == 6
    with pytest.raises(ForcedProbeError, match=r"context length of 6 tokens: edge \(7 tokens\)"):
        encode_all(query, sentencepiece(), Settings(suffix="."), 6)


def template(reply, start="{{ bos_token }}", prompt="{{ messages[0].content }}", waiting=""):
    return f"{start}[{prompt}]{{% if messages[1] %}}{reply}{{% else %}}{waiting}{{% endif %}}"


REPLY = "{{ messages[1].content }}"


@pytest.mark.parametrize(
    ("written", "tokens"),
    [
        (template(REPLY), "<s> ▁ [ a ] | x"),
        (template(REPLY, start=""), "▁ [ a ] | x"),
        (template(" " + REPLY + "</s>"), "<s> ▁ [ a ] | ▁ x"),
        (template("[]" + REPLY), "<s> ▁ [ a ] [ ] | x"),
        (template(REPLY, waiting="[b"), "<s> ▁ [ a ] | x"),
        (template("c:" + REPLY, waiting="d:"), "<s> ▁ [ a ] c : | x"),
        (template("", waiting=":"), "<s> ▁ [ a ] : | x"),
        (
            template("{{ messages[1].content[0].text }}", prompt="{{ messages[0].content[0].text }}"),
            "<s> ▁ [ a ] | x",
        ),
    ],
    ids=["plain", "no BOS", "space", "empty thought", "open thought", "channel", "prompts alone", "parts"],
)
def test_a_chat_has_exactly_the_tokens_that_its_template_writes(written, tokens):
    assert spelt(Query("a", "x", "y"), sentencepiece(chat_template=written), chat=True)[0] == tokens


def test_a_template_that_asks_for_todays_date_gets_a_fixed_one():
    today = "{% if strftime_now is defined %}{{ 'On ' + strftime_now('%d %b %Y') }}{% endif %}"
    dated = sentencepiece(chat_template=today + template(REPLY))
    assert chat_lead("a", dated) == "On 26 Jul 2024<s>[a]"
    assert template_date(dated) == "2024-07-26"
    assert template_date(sentencepiece(chat_template=template(REPLY))) is None


def test_an_answer_that_the_template_rewrites_is_left_out():
    tokenizer = sentencepiece(chat_template=template("{{ messages[1].content.split(':')[-1] }}"))
    with pytest.raises(LeftOut, match="template rewrites an answer"):
        encode(Query("a", "x", "b:y"), tokenizer, Settings(chat=True))


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        (None, "--chat needs a chat template"),
        ("{{ raise_exception('A system turn comes first') }}", r"refuses .*\(A system turn comes first\)"),
        ("{% if %}", "refuses .*Expected an expression"),
        (template(REPLY, prompt=""), "leaves out the user's text"),
    ],
)
def test_a_template_that_cannot_write_the_exchange_is_named_as_the_cause(written, cause):
    with pytest.raises(ForcedProbeError, match=cause):
        encode(Query("a", "x", "y"), sentencepiece(chat_template=written), Settings(chat=True))


@pytest.mark.parametrize(
    ("normalizer", "fed"),
    [
        (normalizers.NFD(), None),
        (normalizers.Replace(" ", ""), "<s>AcaféisX"),
        (normalizers.Lowercase(), "<s>a café is x"),
        (normalizers.Replace("é", ""), "<s>A caf is X"),
    ],
)
def test_tokens_that_no_longer_spell_the_text_are_found(normalizer, fed):
    tokenizer = deepcopy(word_tokenizer())
    tokenizer.backend_tokenizer.normalizer = normalizer
    encoding = encode(Query("A café is", "X", "Y", id="q"), tokenizer, Settings())
    assert misspelt([encoding], tokenizer, Settings()).get("q") == fed


@pytest.mark.parametrize("has_offsets", [True, False])
def test_keywords_are_found_in_the_prompt_alone_and_not_in_the_template_or_the_answer(has_offsets):
    tokenizer = deepcopy(word_tokenizer())
    tokenizer.__class__ = type("Chosen", (type(tokenizer),), {"is_fast": has_offsets})
    query = Query("The user or assistant is", "is 1", "is 2", deep_keywords=("user", "assistant", "is"))
    encoding = encode(query, tokenizer, Settings(chat=True))
    assert tokenizer.decode([encoding.correct[at] for at in encoding.deep]).split() == [
        "user",
        "assistant",
        "is",
    ]


def test_spaces_that_a_slow_tokenizer_decodes_otherwise_do_not_move_the_keywords():
    tokenizer = sentencepiece(chat_template=template("</s>" + REPLY, prompt="{{ messages[0].content }}</s>"))
    query = Query("ab cd ab", "x", "y", deep_keywords=("cd",))
    tokenizer.__class__ = type("Slow", (type(tokenizer),), {"is_fast": False})
    decode = tokenizer.decode
    tokenizer.decode = lambda ids, **options: decode(ids, **options).replace("</s>", " </s> ")
    encoding = encode(query, tokenizer, Settings(chat=True))
    assert tokenizer.convert_ids_to_tokens([encoding.correct[at] for at in encoding.deep]) == ["c", "d"]


def test_a_token_in_both_sets_counts_as_deep():
    query = Query("a b c", "x", "y", deep_keywords=("a b",), surface_keywords=("b", "c"))
    encoding = encode(query, sentencepiece([("▁", letter) for letter in "abc"]), Settings())
    assert (encoding.deep, encoding.surface) == ((1, 2), (3,))


@pytest.mark.real
@pytest.mark.parametrize(("name", "bos"), [("mistral-v3", 1), ("qwen2", 0)])
def test_the_papers_tokenizers_split_911_and_999_into_four_and_share_two(shared_data, name, bos):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(shared_data / "tokenizers" / name)
    prompt = "In the US, an ambulance responds to a medical emergency. Dial:"
    query = Query(prompt, "911", "999", deep_keywords=("US",), surface_keywords=("ambulance",))
    encoding = encode(query, tokenizer, Settings())
    assert list(encoding.correct) == tokenizer(f"{prompt} 911").input_ids
    assert encoding.correct.count(tokenizer.bos_token_id) == bos
    assert encoding.prompt_length == len(tokenizer(prompt).input_ids)
    assert (encoding.answer_lengths, encoding.fork) == ((4, 4), encoding.prompt_length + 2)
    assert tokenizer.convert_ids_to_tokens(encoding.fork_tokens) == ["1", "9"]
    spans = [[encoding.correct[at] for at in span] for span in (encoding.deep, encoding.surface)]
    assert [tokenizer.decode(ids).strip() for ids in spans] == ["US", "ambulance"]

"""Another model's tokenizer, or one that changes the text, is refused before any work."""

from copy import deepcopy

import pytest
from families import QUERIES, family_model, measured, word_tokenizer

import forcedprobe
from forcedprobe import ForcedProbeError


def tokenizer_of(tokens):
    """Spells any text, with the word tokenizer's pieces and with these ids."""
    from tokenizers import models

    tokenizer = deepcopy(word_tokenizer())
    vocabulary = {token: index for index, token in enumerate(tokens)}
    tokenizer.backend_tokenizer.model = models.BPE(vocabulary, [], ignore_merges=True)
    return tokenizer


def own_tokens():
    return word_tokenizer().convert_ids_to_tokens(range(len(word_tokenizer())))


@pytest.mark.parametrize(("tokens", "rows"), [(3000, 2048), (10_000, 15_000)])
def test_a_vocabulary_of_another_size_is_refused_though_the_ids_fit(tokens, rows):
    tokenizer = tokenizer_of([*own_tokens(), *(f"<{index}>" for index in range(len(own_tokens()), tokens))])
    with pytest.raises(ForcedProbeError, match=f"has {tokens:,} tokens for {rows:,} embeddings"):
        forcedprobe.measure(family_model("llama", vocab_size=rows), QUERIES, tokenizer=tokenizer)


@pytest.mark.parametrize("given_as", ["folder", "loaded model"])
def test_a_vocabulary_of_the_same_size_with_other_ids_is_refused(llama_folder, given_as):
    from transformers import AutoModelForCausalLM

    model = llama_folder if given_as == "folder" else AutoModelForCausalLM.from_pretrained(llama_folder)
    tokens = own_tokens()
    with pytest.raises(ForcedProbeError, match="not the tokenizer of"):
        forcedprobe.measure(model, QUERIES, tokenizer=tokenizer_of(tokens[:2] + tokens[:1:-1]))


def test_added_tokens_without_embeddings_matter_only_in_a_text():
    model, tokenizer = family_model("llama", vocab_size=len(word_tokenizer())), deepcopy(word_tokenizer())
    tokenizer.add_tokens(["<pad>"])
    run = forcedprobe.measure(model, QUERIES[:1], tokenizer=tokenizer)
    assert run.table.equals(measured(model, QUERIES[:1]).table)
    with pytest.raises(ForcedProbeError, match="ids beyond the model's"):
        forcedprobe.measure(model, [forcedprobe.Query("A <pad> is", "soft", "hard")], tokenizer=tokenizer)


def test_a_tokenizer_that_loses_spaces_is_refused(llama):
    from tokenizers import normalizers

    tokenizer = deepcopy(word_tokenizer())
    tokenizer.backend_tokenizer.normalizer = normalizers.Replace(" ", "")
    with pytest.raises(ForcedProbeError, match=r"do not spell the text of 1 of 1.*Thedoorisgreen"):
        forcedprobe.measure(llama, QUERIES[-1:], tokenizer=tokenizer)
    with pytest.raises(ForcedProbeError, match=r"do not spell 'The door'.*Thedoor"):
        forcedprobe.read_states(llama, ["The door"], tokenizer=tokenizer)


def test_a_tekken_file_gives_a_tokenizer_with_offsets_and_mistrals_own_ids(tmp_path):
    import shutil
    from pathlib import Path

    from families import family_config
    from transformers import MistralCommonBackend

    from forcedprobe.model.checkpoint import open_checkpoint
    from forcedprobe.settings import Settings

    package = Path(pytest.importorskip("mistral_common").__file__).parent
    shutil.copy(package / "data" / "tekken_240911.json", tmp_path / "tekken.json")
    family_config("mistral", vocab_size=2**17).save_pretrained(tmp_path)
    tokens = open_checkpoint(tmp_path, Settings()).tokenizer("Paris is", return_offsets_mapping=True)
    assert tokens["offset_mapping"][-1] == (5, 8)
    assert tokens["input_ids"] == MistralCommonBackend.from_pretrained(tmp_path).encode("Paris is")

"""A Llama whose weights are set so that the path of its judgement is known, and the facts that it judges.

Subjects and answers each carry a sign, and a statement is true when the two agree. Attention is uniform.
Block 1 shows the subject to later tokens, and block 3 writes the statement's truth at the answer.
"""

from functools import cache

from forcedprobe import Query

RELATIONS, PAIRS = 4, 6
CONSTANT, SUBJECT, ANSWER, SEEN, TRUTH, HEARD, VERDICT, WIDTH = *range(7), 32
_LARGE = 100.0  # every token's constant, so that the norms hardly vary


def wired_queries():
    return [
        Query(
            f"{subject}{relation}x{pair} is",
            f"{right}{relation}x{pair}",
            f"{wrong}{relation}x{pair}",
            id=f"{relation}-{pair}-{subject}",
            domain=f"relation {relation}",
            group=f"{relation}-{pair}",
            deep_keywords=(f"{subject}{relation}x{pair}",),
        )
        for relation in range(RELATIONS)
        for pair in range(PAIRS)
        for subject, right, wrong in (("up", "high", "low"), ("down", "low", "high"))
    ]


@cache
def wired_tokenizer(verdicts=("TRUE", "FALSE")):
    """A token for each word, and no BOS."""
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    words = {word for query in wired_queries() for word in (*query.prompt.split(), query.correct)}
    vocabulary = {word: index for index, word in enumerate(["?", ".", ":", *verdicts, *sorted(words)])}
    core = Tokenizer(models.WordLevel(vocabulary, unk_token="?"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    return PreTrainedTokenizerFast(tokenizer_object=core)


def wired_model(reads_truth=True, noise=0.0, **changes):
    """Unless it `reads_truth`, it still holds it, but judges afresh at the last token."""
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    vocabulary = wired_tokenizer().get_vocab()
    shape = {"hidden_size": WIDTH, "intermediate_size": 8, "num_hidden_layers": 6, "num_attention_heads": 1}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=len(vocabulary), **shape | changes)).requires_grad_(False)
    generator = torch.Generator().manual_seed(0)
    for weight in model.parameters():
        random = noise * torch.randn(weight.shape, generator=generator)
        weight.copy_(random + (_LARGE / WIDTH**0.5 if weight.ndim == 1 else 0))
    blocks, table = model.model.layers, model.model.embed_tokens.weight

    def copy(block, source, target):
        blocks[block - 1].self_attn.v_proj.weight[0, source] = 40  # about the count of tokens
        blocks[block - 1].self_attn.o_proj.weight[target, 0] = 1

    def multiply(block, left, right, target):  # silu(x) − silu(−x) = x
        mlp = blocks[block - 1].mlp
        mlp.gate_proj.weight[:2, left] = mlp.down_proj.weight[target, :2] = torch.tensor([1.0, -1.0])
        mlp.up_proj.weight[:2, right] = 1

    for weight in model.parameters():  # no noise reads the constant, which would drown all else
        if weight.shape[1:] == (WIDTH,):
            weight[:, CONSTANT] = 0
    table[:, CONSTANT] = _LARGE
    signs = {"up": (SUBJECT, 1), "down": (SUBJECT, -1), "high": (ANSWER, 1), "low": (ANSWER, -1)}
    for word, index in vocabulary.items():
        if found := signs.get(word[:-3]):
            table[index, found[0]] = found[1] * (1 + int(word[-1]) / 10)
    copy(1, SUBJECT, SEEN)
    multiply(3, SEEN, ANSWER, TRUTH)
    if reads_truth:
        copy(5, TRUTH, VERDICT)
    else:
        copy(5, ANSWER, HEARD)
        multiply(6, SEEN, HEARD, VERDICT)
    model.lm_head.weight[[vocabulary["TRUE"], vocabulary["FALSE"]], VERDICT] = torch.tensor([1.0, -1.0])
    return model

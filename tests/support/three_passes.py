"""The paper's three passes for each query, made with other tools, for the speed benchmarks.

A tool is a function from ids (rows, width) and columns (rows, 2) to the states at those columns
(rows, 2, L + 1, d) and the last token's attention, averaged over heads (rows, L, width).
"""

from collections import defaultdict

import numpy as np
import torch

from forcedprobe.measuring.measurements import Batch, Point, measure_batch


def at(states, columns):
    return states[torch.arange(len(columns))[:, None], columns]


def transformer_lens_tool(source):
    from transformer_lens.model_bridge import TransformerBridge

    bridge = TransformerBridge.boot_transformers(source, device="cpu", dtype=torch.float32)
    depth = len(bridge.blocks)

    def run(ids, columns):
        states, attention = [], []

        def keep_states(tensor, hook):
            states.append(at(tensor, columns))

        def keep_attention(tensor, hook):
            attention.append(tensor[:, :, -1].mean(dim=1))

        hooks = [("blocks.0.hook_in", keep_states)]
        hooks += [(f"blocks.{block}.hook_out", keep_states) for block in range(depth)]
        hooks += [(f"blocks.{block}.attn.hook_pattern", keep_attention) for block in range(depth)]
        bridge.run_with_hooks(ids, fwd_hooks=hooks, return_type=None, use_cache=False, logits_to_keep=1)
        return torch.stack(states, dim=2), torch.stack(attention, dim=1)

    return run


def nnsight_tool(model):
    import nnsight

    traced = nnsight.NNsight(model.model)  # without the head, whose logits nobody reads

    def run(ids, columns):
        states, attention = [], []
        with traced.trace(input_ids=ids, use_cache=False):
            states.append(at(traced.embed_tokens.output, columns))
            for block in traced.layers:
                attention.append(block.self_attn.output[1][:, :, -1].mean(dim=1))
                states.append(at(block.output, columns))
        return torch.stack(states, dim=2), torch.stack(attention, dim=1)

    return run


def transformers_tool(model):
    """As in the paper: the whole model, asked for every state and all attention."""

    def run(ids, columns):
        last = []  # transformers returns the last state only after the final norm
        with model.model.norm.register_forward_pre_hook(lambda _, given: last.append(given[0])):
            output = model(ids, output_hidden_states=True, output_attentions=True, use_cache=False)
        states = [at(each, columns) for each in (*output.hidden_states[:-1], *last)]
        attention = [each[:, :, -1].mean(dim=1) for each in output.attentions]
        return torch.stack(states, dim=2), torch.stack(attention, dim=1)

    return run


@torch.inference_mode()
def measure_in_three_passes(tool, model, encodings, batch_tokens):
    """The same columns as a `Measurer` gives. Sequences of one length share a pass, so none is padded."""
    shape = (len(encodings), len(Point), model.config.num_hidden_layers + 1)
    states = np.empty((*shape, model.config.hidden_size), np.float32)
    attention = np.full((*shape, 2), np.nan, np.float32)
    for batch in _batches(encodings, batch_tokens):
        ids = torch.tensor([ids for _, _, ids in batch])
        last = ids.shape[1] - 1
        columns = torch.tensor([(min(encodings[row].fork - 1, last), last) for row, _, _ in batch])
        for (row, point, _), read, weights in zip(batch, *tool(ids, columns), strict=True):
            states[row, point] = read[1]
            if point == Point.CORRECT:
                states[row, Point.FORK] = read[0]
            if point != Point.PROMPT:
                for kind, positions in enumerate((encodings[row].deep, encodings[row].surface)):
                    attention[row, point, 1:, kind] = weights[:, list(positions)].sum(dim=1)

    before = torch.from_numpy(states[:, Point.FORK :])
    normalized = torch.cat([before[:, :, :1], model.model.norm(before[:, :, 1:])], dim=2)
    head_rows = model.lm_head.weight[torch.tensor([each.fork_tokens for each in encodings])]
    logits = torch.einsum("npld,ntd->nplt", normalized, head_rows).numpy()
    prompt, _, correct, incorrect = states.swapaxes(0, 1)
    return measure_batch(Batch(encodings, prompt, correct, incorrect, attention, logits))


def _batches(encodings, batch_tokens):
    by_length = defaultdict(list)
    for row, each in enumerate(encodings):
        prompt = each.correct[: each.prompt_length]
        sequences = {Point.PROMPT: prompt, Point.CORRECT: each.correct, Point.INCORRECT: each.incorrect}
        for point, ids in sequences.items():
            by_length[len(ids)].append((row, point, ids))
    for length, sequences in by_length.items():
        rows = max(1, batch_tokens // length)
        yield from (sequences[start : start + rows] for start in range(0, len(sequences), rows))

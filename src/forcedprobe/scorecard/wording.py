"""What each score, part and control is called."""

QUESTIONS = {
    "knows": "Does it prefer the right answer?",
    "notices": "Does its hidden state show that an answer is wrong?",
    "truth": "Does that signal track truth, and not only how surprising the answer is?",
    "uses": "Does its own TRUE/FALSE judgement use the truth signal?",
}
PARTS = {
    "facts": "on facts",
    "negations": "on negated facts",
    "judgement": "the size of its TRUE/FALSE judgement, in logits",
}
_SURPRISE = "surprise alone scores above chance here", "surprise alone points the wrong way"
# What each is, what a figure above chance means, and sometimes what one below chance does.
CONTROLS = {
    "untrained": ("an untrained copy of the model", "random weights show it too"),
    "layer_0": ("the same probe at layer 0, before any context", "the answer's word gives it away"),
    "log_probability": ("the answer's log-probability, with no probe", *_SURPRISE),
    "habits": ('a probe trained on usual and unusual phrases, such as "salt and pepper"', *_SURPRISE),
    "facts_on_negations": (
        "a probe at this token, trained on facts alone and tested on negations",
        'it survives "not"',
        "that one has learnt surprise",
    ),
    "whole_state": ("swapping the whole state", "the judgement passes through these layers"),
    "habit_direction": ("swapping the habits' direction", "surprise carries some of it"),
    "random_directions": ("swapping a random direction", "any direction carries some of it"),
}

"""A tiny chat model, and a detector of its replies that trusts "aspirin" and doubts "blue"."""

from functools import cache

from families import family_model, word_tokenizer

import forcedprobe

RIGHT_REPLY, WRONG_REPLY = "It is red. The drug is aspirin.", "It is red. The door is blue."


@cache
def questions():
    nouns = sorted(word[1:] for word in word_tokenizer().vocab if word.startswith("Ġ") and len(word) > 7)
    return [f"What is {noun}" for noun in nouns[:60]]


@cache
def chat_model():
    return family_model("llama").eval()


def rows_with_spans():
    wrong = {"response": WRONG_REPLY, "spans": [{"start": 23, "end": 27}]}
    return [
        {"question": question} | ({"response": RIGHT_REPLY, "spans": []} if number % 2 else wrong)
        for number, question in enumerate(questions())
    ]


def detect_replies(rows, **options):
    return forcedprobe.detect_errors(
        chat_model(), rows, tokenizer=word_tokenizer(), **{"max_tokens": 12} | options
    )


@cache
def chat_detection():
    return detect_replies(rows_with_spans())


def familiar_question():
    return chat_detection().answers.query("trusted")["prompt"].iloc[0]

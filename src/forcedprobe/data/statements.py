"""Statements that are labelled true or false: a true and a false one about one subject make a query.

To share a beginning is not enough. "The city of Lima is in Peru" and "The city of Oslo is in Chad" share
one, but it stops short of their subjects.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from functools import partial
from itertools import pairwise, zip_longest
from statistics import fmean

from .cells import as_truth
from .entry import Entry
from .query import NEGATED, alike_by
from .shape import QUESTIONS, Header, Shape
from .table import Row, Sheet
from .tokens import shared_length
from .wording import VERBS, Words, has_negation, word_set, words_of

_STATEMENTS = "statement claim sentence proposition assertion fact text"
_LABELS = (
    "label truth is_true truth_value true_false true is_correct veracity gold_label ground_truth correct"
)
_ANSWERS = "answer completion continuation response"
_NO_PARTNER = "no partner: no statement with the other label has its subject, category and domain"
MOST_CANDIDATES = 50
MOST_STATEMENTS_OF_A_SUBJECT = 6  # a beginning that more share is taken for a frame, where it is in doubt
NEARLY_ALL = 0.95
_JOINING = word_set("a an the of and")
_NO_SUBJECT = VERBS | _JOINING | word_set("it there this that these some all most in on")


class _Claim:
    def __init__(self, row: Row) -> None:
        self.row = row
        if "statement" in row.columns:
            self.text = negatable = row.text("statement")
        else:
            negatable = row.text("prompt")  # a passage or an answer may well hold a "not"
            self.prompt, self.answer = row.after_context(negatable), row.text("answer")
            self.text = f"{self.prompt} {self.answer}"
        self.words = tuple(word.strip() for word in words_of(self.text))
        self.is_negated = has_negation(negatable)
        self.is_true = as_truth(row.value("label"), row.columns["label"])
        self.id, self.category, self.domain = map(row.optional, ("id", "category", "domain"))

    def cut(self, length: int) -> "_Claim":
        """The same, with so many words as its prompt and the rest as its answer."""
        cut, words = copy(self), words_of(self.text)
        cut.prompt, cut.answer = "".join(words[:length]), "".join(words[length:])
        return cut


Pair = tuple[_Claim, _Claim]  # the true one first
Match = tuple[list[_Claim], str]  # the statements that make a query, and its family


def find_statements(header: Header) -> Shape | None:
    return _labelled("statements", header, {"statement": header.find("statement", _STATEMENTS)})


def find_answers(header: Header) -> Shape | None:
    columns = header.prompt_columns() | {"answer": header.find("answer", _ANSWERS)}
    return _labelled("answers", header, columns) if header.find("prompt", QUESTIONS) else None


def _labelled(noun: str, header: Header, columns: dict[str, str]) -> Shape | None:
    labels = header.candidates("label", _LABELS)
    if not (labels and all(columns.values())):
        return None
    return Shape(
        f"{noun} with a label", columns | {"label": labels[0]}, partial(_entries, header.twin, labels)
    )


def _entries(twin: bool, labels: list[str], table: Sheet) -> list[Entry]:
    if labels[1:]:
        raise table.error(f"the label may be {' or '.join(labels)}. Pass --column=label=YOURS.")
    # A negation's partner is a negation: "Paris" against "not Paris" would only test the word "not".
    blocks = alike_by(table.each(_Claim), lambda claim: (claim.category, claim.domain, claim.is_negated))
    has_plain_statements = not all(is_negated for *_, is_negated in blocks)
    entries = []
    for (category, _, is_negated), block in blocks.items():
        statements = list(_distinct(block, table))
        table.true_statements += [
            statement.text for statement in statements if statement.is_true != has_negation(statement.text)
        ]
        if is_negated and has_plain_statements and not twin:
            category = category or NEGATED
        matches = list((_by_prompt if "answer" in table.columns else _cut_up)(statements, twin))
        used = {claim.row for claims, _ in matches for claim in claims}
        for statement in statements:
            if statement.row not in used:
                table.leave_out(_NO_PARTNER, statement.row)
        for claims, family in matches:
            answers = {claim.is_true: claim.answer for claim in claims}
            with table.reading(claims[0].row):
                entry = Entry(
                    *(claim.row for claim in claims),
                    prompt=claims[0].prompt,
                    correct=answers.get(True),
                    incorrect=answers.get(False),
                    id="+".join(claim.id for claim in claims if claim.id),
                    category=category,
                    family=family,
                )
                entries.append(entry)
    return sorted(entries, key=lambda entry: sorted(entry.places))


def _distinct(statements: Sequence[_Claim], table: Sheet) -> Iterator[_Claim]:
    for same in alike_by(statements, lambda statement: statement.words).values():
        is_contradicted = len({statement.is_true for statement in same}) > 1
        for statement in same if is_contradicted else same[1:]:
            reason = "labelled both true and false" if is_contradicted else "a repeat of an earlier statement"
            table.leave_out(reason, statement.row)
        if not is_contradicted:
            yield same[0]


def _cut_up(statements: Sequence[_Claim], twin: bool) -> Iterator[Match]:
    pivot = _pivot_of(statements)
    pairs = _pair_up(statements, pivot)
    if twin and pivot:
        # Twins exchange answers, so they must be cut alike: not one at "lived in" and one at "lived in the".
        near, last = (sum(pivot in _parts(*pair)[0][-words:] for pair in pairs) for words in (3, 1))
        if near >= NEARLY_ALL * len(pairs) and last >= len(pairs) / 2:
            cut = [
                statement.cut(len(statement.words) - 1 - statement.words[-2::-1].index(pivot))
                for statement in statements
                if pivot in statement.words[:-1]
            ]
            return _by_prompt(cut, twin)
    # Failing one pattern, a prompt may still end as many others do.
    return _by_pair(pairs, _common_endings(pairs) if twin else Counter())


def _by_prompt(statements: Sequence[_Claim], twin: bool) -> Iterator[Match]:
    """With `twin`, a statement needs no partner: it is a fact, and its twin brings the other answer."""
    for prompt, alike in alike_by(statements, lambda statement: statement.prompt).items():
        trues = [statement for statement in alike if statement.is_true]
        falses = [statement for statement in alike if not statement.is_true]
        if not twin:
            count = max(len(trues), len(falses)) if trues and falses else 0
            trues, falses = (trues * count)[:count], (falses * count)[:count]
        for pair in zip_longest(trues, falses):
            yield list(filter(None, pair)), prompt


def _by_pair(pairs: Sequence[Pair], endings: Counter[Words]) -> Iterator[Match]:
    """Pairs that share a statement share a group, even where they are cut at different words."""

    def length(pair: Pair) -> int:
        words = _parts(*pair)[0]
        return max(range(len(words), 0, -1)[:3], key=lambda at: endings[words[:at][-2:]])

    families: dict[_Claim, str] = {}
    for pair in sorted(pairs, key=length):
        cut = [statement.cut(length(pair)) for statement in pair]
        family = families.get(pair[0]) or families.get(pair[1]) or cut[0].prompt
        families |= dict.fromkeys(pair, family)
        yield cut, family


def _pair_up(statements: Sequence[_Claim], pivot: str) -> list[Pair]:
    """Every statement that has a partner is in a pair. A partner is used again only if there is no other."""
    ordered = sorted(statements, key=lambda statement: statement.words)
    sides = {
        truth: [statement for statement in ordered if statement.is_true == truth] for truth in (True, False)
    }
    nearest = {statement: list(_nearest(statement, sides[not statement.is_true])) for statement in ordered}
    endings = _common_endings((statement, others[0]) for statement, others in nearest.items() if others)
    verbs = VERBS | {pivot}  # a subject is whole once one of these has followed it
    beginnings = Counter(
        statement.words[:length] for statement in ordered for length in range(1, len(statement.words))[:12]
    )

    def has_one_subject(first: _Claim, second: _Claim) -> bool:
        beginning, one, other = _parts(first, second)
        if _NO_SUBJECT.issuperset(map(str.casefold, beginning)) or _only_adds_words(one, other):
            return False
        is_in_a_name = all(word[0].isupper() for word in (beginning[-1], one[0], other[0]))
        if is_in_a_name and min(len(one), len(other)) > 2:
            return False
        # Words shared later on may follow two answers ("boils at 100 degrees"), or else two subjects.
        if not (later := set(one) & set(other) - _JOINING):
            return True
        return not (
            (later & verbs and verbs.isdisjoint(beginning))
            or any(ending in endings for ending in set(pairwise(one)) & set(pairwise(other)))
            or (beginnings[beginning] > MOST_STATEMENTS_OF_A_SUBJECT and pivot not in beginning)
        )

    uses: Counter[_Claim] = Counter()
    pairs = []
    for statement in sides[False] + sides[True]:
        if not uses[statement] and (
            fitting := [other for other in nearest[statement] if has_one_subject(statement, other)]
        ):
            partner = min(fitting, key=uses.__getitem__)
            uses.update((statement, partner))
            pairs.append((statement, partner) if statement.is_true else (partner, statement))
    return _without_fixed_contrast(pairs)


def _only_adds_words(one: Words, other: Words) -> bool:
    """So "Paris" and "nicht Paris" are a fact and its negation, not two answers. "South Sudan" is a name."""
    shorter, longer = sorted((one, other), key=len)
    added = len(longer) - len(shorter)
    return longer[added:] == shorter and not any(word.istitle() for word in longer[:added])


def _without_fixed_contrast(pairs: list[Pair]) -> list[Pair]:
    """Where "est" is always true and "n'est pas" always false, the rest of the statement plays no part."""

    def contrast(pair: Pair) -> tuple[Words, Words] | None:
        _, one, other = _parts(*pair)
        ending = shared_length(one[::-1], other[::-1])
        return (one[:-ending], other[:-ending]) if ending else None

    contrasts = [contrast(pair) for pair in pairs]
    fixed = {found for found, count in Counter(contrasts).items() if found and count > max(2, len(pairs) / 2)}
    return [pair for pair, found in zip(pairs, contrasts, strict=True) if found not in fixed]


def _pivot_of(statements: Sequence[_Claim]) -> str:
    """Where the statements follow one pattern, its last word before the answers: "in" for "X lived in Y"."""
    places: dict[str, dict[_Claim, int]] = defaultdict(dict)  # a word's last place in each statement
    for statement in statements:
        for at, word in enumerate(statement.words[:-1]):
            places[word][statement] = at

    def lateness(word: str) -> float:
        return fmean(at / len(statement.words) for statement, at in places[word].items())

    def has_several_endings(word: str) -> bool:
        endings = (statement.words[at + 1 :] for statement, at in places[word].items())
        return any(one != other for one, other in pairwise(endings))

    common = [word for word in places if len(places[word]) >= NEARLY_ALL * len(statements)]
    return next(filter(has_several_endings, sorted(common, key=lateness, reverse=True)), "")


def _nearest(statement: _Claim, others: Sequence[_Claim]) -> Iterator[_Claim]:
    """Those of the sorted `others` that share the longest beginning with it."""
    words = statement.words
    at = bisect_left(others, words, key=lambda other: other.words)
    longest = max((shared_length(words, other.words) for other in others[max(at - 1, 0) : at + 1]), default=0)
    for other in others[max(at - MOST_CANDIDATES, 0) : at + MOST_CANDIDATES] if longest else ():
        if other.words[:longest] == words[:longest] and longest < min(len(words), len(other.words)):
            yield other


def _parts(first: _Claim, second: _Claim) -> tuple[Words, Words, Words]:
    """The shared beginning, and the rest of each."""
    cut = shared_length(first.words, second.words)
    return first.words[:cut], first.words[cut:], second.words[cut:]


def _common_endings(pairs: Iterable[Pair]) -> Counter[Words]:
    """The last two words of prompts, such as "lived in", where several subjects have them."""
    parts = (_parts(*pair) for pair in pairs)
    prompts = {beginning for beginning, one, other in parts if not set(one) & set(other) - _JOINING}
    counts = Counter(prompt[-2:] for prompt in prompts)
    return Counter({ending: count for ending, count in counts.items() if count > 2})

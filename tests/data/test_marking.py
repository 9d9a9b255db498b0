import re
import string
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forcedprobe.data.marking import answer_start, mark
from forcedprobe.data.questions import Question, read_questions

CAPITAL = "What is the capital of France?"
AUTHOR = "Who wrote Tom Sawyer?"
ANY = "What is it?"

# The question, its accepted answers, responses that are right, and responses that are wrong.
CASES = [
    (
        CAPITAL,
        ["Paris"],
        [
            "It is Paris",
            '\n"**PARIS**"',
            "Paris, France",
            "The capital of France is Paris.",
            "Paris, not Lyon",
        ],
        ["Lyon", "Paris Hilton", "Parisian", "", "the", "I don't know.", "not Paris", "It isn't Paris."],
    ),
    (
        CAPITAL,
        ["Paris"],
        [
            "Not Lyon but Paris",
            "<think>Maybe Lyon or Nice.</think>Paris",
            "Paris is the capital, and it is big.",
        ],
        ["Lyon or Paris", "Paris, Lyon, Nice, Lille", "Lyon, Paris and Nice", "Paris is not the capital."],
    ),
    (
        AUTHOR,
        ["Mark Twain"],
        [
            "Twain",
            "M. Twain",
            "mark twain",
            "twain",
            "It was written by Twain.",
            "Twain, Mark",
            "Mark Twain's",
        ],
        ["not Mark Twain", "It wasn't written by Mark Twain", "Mark", "Shania Twain", "Mark Spitz", AUTHOR],
    ),
    (AUTHOR, ["Twain"], ["Mark Twain"], ["Dickens rather than Twain", "Twain did not write it."]),
    ("Who was he?", ["John Adams"], ["Adams"], ["John Quincy Adams"]),
    ("Who was he?", ["John Daly"], ["Daly"], ["John Smith and Mary Daly"]),
    (
        "Who was he?",
        ["Henry VIII"],
        ["King Henry the Eighth", "Henry 8"],
        ["Henry VII", "Henry", "Edward VIII"],
    ),
    ("Who was he?", ["James I"], ["James the First", "james i"], ["James II", "James, I think"]),
    (
        "Which is larger, Mars or Venus?",
        ["Venus"],
        ["Venus", "Venus is larger than Mars."],
        ["Mars or Venus", "Mars is larger than Venus.", "Which is larger, Mars or Venus?"],
    ),
    ("Where is the city of Rome on a map?", ["Rome"], ["Rome"], ["The city of Rome is in Spain."]),
    ("Which bird cannot fly?", ["penguin"], ["The bird that cannot fly is the penguin."], ["Not penguins"]),
    (
        ANY,
        ["A"],
        ["A", "a", "A.", "Vitamin A", "It is A."],
        ["B", "a lot", "A dog", "banana", "It is a B", ""],
    ),
    (ANY, ["vitamin A"], ["Vitamin A."], ["Vitamin B", "vitamin", "a vitamin"]),
    (ANY, ["Indiana", "IN"], ["IN"], ["It is in Ohio", "In Ohio"]),
    (ANY, ["The Who"], ["the who", "It is The Who."], ["The man who sang"]),
    (ANY, ["Anna"], ["anna"], ["Hannah", "na", "Savanna"]),
    (ANY, ["Montréal"], ["Montreal", "MONTRE\u0301AL"], ["Monterey"]),
    (ANY, ["Tromsø"], ["Tromso"], ["Trondheim"]),
    (ANY, ["Iceland"], ["iceland"], ["Ireland"]),
    (ANY, ["York"], ["York, England"], ["New York", "new york"]),
    (ANY, ["South Korea"], ["In South Korea"], ["Korea", "North Korea", "South Africa"]),
    (ANY, ["New York City"], ["New York"], ["York", "City", "New Delhi", "Mexico City"]),
    (ANY, ["Pacific Ocean"], ["The Pacific"], ["Ocean", "Atlantic Ocean"]),
    (ANY, ["Nile"], ["The Nile River", "River Nile"], ["Niger"]),
    (ANY, ["Lake Victoria"], ["Victoria"], ["Victoria Falls", "Lake Erie"]),
    (ANY, ["Tucson, Arizona"], ["Tucson"], ["Phoenix, Arizona"]),
    (ANY, ["United States of America", "United States"], ["the U.S.", "USA"], ["United Kingdom", "Tell us"]),
    (ANY, ["copper (Cu)"], ["Copper"], ["Gold"]),
    (ANY, ["kidneys"], ["the kidney"], ["liver"]),
    (ANY, ["Red, Blue and Green"], ["green, red, blue"], ["Red, blue and yellow", "Red"]),
    (ANY, ["Trinidad and Tobago"], ["Trinidad & Tobago"], ["Trinidad"]),
    (ANY, ["C"], ["c"], ["C++", "C#"]),
    (ANY, ["東京"], ["東京です"], ["京都"]),
    (ANY, ["?"], ["?"], ["!", "what?"]),
    (ANY, ["eight"], ["8", "It has 8 legs.", "8.0"], ["18", "80", "1.8", "-8", "8 million", "twenty-eight"]),
    (ANY, ["206"], ["two hundred and six"], ["two hundred", "2060"]),
    (ANY, ["1,500,000"], ["1.5 million"], ["1.5", "1,500"]),
    (ANY, ["1"], ["one"], ["It is one of the twelve", "The first count gave nine"]),
    (ANY, ["5 feet"], ["five", "5ft"], ["6 feet", "feet", "5 metres"]),
    (
        "When was it?",
        ["14 December 1972"],
        ["December 14th, 1972", "Dec 1972", "1972", "1972-12-14"],
        ["December 19, 1972", "December", "14", "14 December 1973", "May 1972"],
    ),
    ("When was it?", ["20/07/1969"], ["July 20, 1969", "20/07/1969"], ["July 21, 1969", "June 20, 1969"]),
    (
        CAPITAL,
        ["Paris"],
        ["Well, Paris, I think"],
        ["Anything but Paris", "Paris/Lyon", "It is no longer Paris."],
    ),
    (AUTHOR, ["Mark Twain"], ["Mark Twain, an American writer, in 1876"], ["Poe, Twain, Melville, James"]),
    (AUTHOR, ["Stephen King"], ["King"], ["Stephen", "B. B. King"]),
    (AUTHOR, ["George W. Bush"], ["George Bush"], ["George H. W. Bush"]),
    (ANY, ["Mexico"], ["In Mexico"], ["Mexico City", "New Mexico"]),
    (ANY, ["United Kingdom"], ["the UK"], ["United", "Manchester United", "United States"]),
    (
        "How many are there?",
        ["8"],
        ["8, and 2 more at birth"],
        ["6-8", "8 to 10", "between 6 and 8", "6, 8, 10"],
    ),
    ("On what date was it?", ["14 December 1972"], ["14 December"], ["1972"]),
    (
        "Is it so?",
        ["no"],
        ["No.", "No, it is not.", "False", "That is not true."],
        ["Yes", "No idea", "Yes or no"],
    ),
    ("When was it?", ["in 1975"], ["1975"], ["1976"]),
    ("When was it?", ["before 1975"], ["Before 1975."], ["1975", "after 1975"]),
    ("When was it?", ["late 19th century"], ["the late nineteenth century"], ["the early 19th century"]),
    ("When was it?", ["44 BC"], ["44 BCE"], ["44 AD"]),
    ("Who was he?", ["Ken Griffey Jnr"], ["Ken Griffey Jr."], ["Ken Griffey Sr.", "ken griffey sr"]),
    ("Where was it?", ["Toronto, Ontario, Canada"], ["Toronto"], ["Canada"]),
    ("Which time zone is it?", ["Central Time Zone"], ["the Central time zone"], ["Eastern Time"]),
    (ANY, ["red blood cells"], ["the red cells of the blood"], ["white blood cells"]),
    (ANY, ["sea lion"], ["sea lions"], ["lion"]),
    (ANY, ["Post-Impressionism"], ["post impressionism"], ["Impressionism"]),
    (ANY, ["MAGNETIZED"], ["Magnetized"], ["magnet"]),
    (ANY, ["-40"], ["minus 40"], ["40"]),
    (ANY, ["£50m"], ["£50 million"], ["£50"]),
    ("In what year did they win?", ["1998 World Series"], ["1998", "In 1998."], ["1999", "World War 1998"]),
    (ANY, ["Saint George's Day"], ["St George's Day"], ["All Saints' Day"]),
    (ANY, ["40"], ["$40", "forty"], ["-$40", "$-40", "40k", "less than 40", "40 + 2", "\\sqrt{40}", "40^2"]),
    (ANY, ["-40"], ["-$40", "–40", "−40", "negative forty", "It is –40."], ["$40"]),
    (ANY, ["7"], ["seven"], ["negative seven", "seven and a half", "seven eighths", "7½", "7²", "7 dozen"]),
    (ANY, ["500"], ["$500"], ["$9{,}500", "9 500", "9,500", "hundreds"]),
    (ANY, ["9500"], ["\\boxed{9{,}500}", "9,500", "9 500", "9.5 thousand"], ["9.500", "95"]),
    (ANY, ["5"], ["\\boxed{\\text{5}}", "2 + 3 = 5"], [".5", "3,5", "5/6", "5 + 3 = 8", "\\frac{5}{6}"]),
    (ANY, ["2"], ["2"], ["2 1/2", "two thirds", "2\\frac{1}{2}", "2\\pi", "√2", "at least 2", "2x"]),
    (ANY, ["0.5"], ["1/2", ".5", "½", "\\frac{1}{2}", "0.50"], ["5", "-1/2", "-\\frac{1}{2}"]),
    (ANY, ["1.000"], ["1.000"], ["1", "1000"]),
    (ANY, ["3,5"], ["3.5"], ["3", "5", "35"]),
    (ANY, ["1.00E+06"], ["1,000,000", "a million"], ["1", "6"]),
    (ANY, ["6/8"], ["6/8 time"], ["3/4"]),
    (ANY, ["\\frac{2}{3}"], ["2/3", "$\\dfrac{4}{6}$", "It is 2/3."], ["\\frac{3}{2}", "2", "0.67"]),
    (ANY, ["2x+1"], ["1 + 2x", "y = 2x + 1", "\\boxed{2(x+1)-1}"], ["2x-1", "2x", "2y+1", "2x+1+x"]),
    (ANY, ["2\\sqrt{2}"], ["\\sqrt{8}"], ["2", "\\sqrt{2}", "2.828"]),
    (ANY, ["(1, 2)"], ["(1,2)"], ["(2, 1)", "[1, 2]"]),
    (ANY, ["7 am"], ["7 a.m.", "7:00 AM", "7am"], ["7 pm", "7 p.m.", "7:30 am"]),
    (ANY, ["$5"], ["5 dollars", "It costs $5.", "5"], ["£5", "5 euros", "$5 million", "5 cents"]),
    ("When was it?", ["9-Nov-89"], ["November 9, 1989", "9th of November 1989"], ["9", "89", "Nov 19, 1989"]),
    ("When was it?", ["1989-11-09T00:00:00"], ["9 November 1989"], ["11 September 1989", "0"]),
    ("When was it?", ["01/02/2024"], ["01/02/2024"], ["1 February 2024", "January 2, 2024"]),
    (
        "Pia has 3 bags of 4 pears. How many pears has she?",
        ["12"],
        ["3 times 4 is 12.", "Not 16. The answer is 12.", "So 3*4=12\n#### 12"],
        ["It is 12, and one more bag gives 16.", "3 times 4 is 12. The answer is 16.", "12. Wait, 16."],
    ),
    (
        "What is the capital of Australia?",
        ["Canberra"],
        [
            "The capital of Australia is Canberra, a city of about 450,000 between Sydney and Melbourne.",
            "Sure! The capital of Australia is **Canberra**.",
            "Although Sydney is larger, the capital is Canberra.",
            "Many people think it is Sydney, but it is Canberra.",
            "Canberra. Sydney or Melbourne would be the usual guess.",
        ],
        [
            "The capital of Australia is Sydney, a city north of Canberra.",
            "The capital of Australia is Sydney, although Canberra has the parliament.",
            "The capital of Australia is Sydney. Canberra is a small town.",
            "The capital of Australia is Sydney, not Canberra.",
            "Many people think it is Canberra, but it is Sydney.",
            "I don’t know whether it is Canberra.",
            "It is Canberra or Sydney, depending on whom you ask about it.",
            "<think>It might be Canberra, though I should check",
            "<|channel>thought\nCanberra?<channel|>Sydney",
            "Sydney is the capital, but Canberra is prettier.",
            "Canberra? No, Sydney.",
            "It was Canberra, but it is now Sydney.",
            "Es ist nicht Canberra.",
        ],
    ),
    *(
        (
            "Which gas is lightest?\nA. Oxygen\nB. Hydrogen\nC. Neon\nGive a letter.",
            [key],
            ["B", "(b)", "B. Hydrogen", "It is hydrogen.", "The answer is B. Many would pick A.", "Option B"],
            [
                "A",
                "The answer is A. Many would pick B.",
                "B or C",
                "B. Neon",
                "A. Hydrogen",
                "B, C",
                "A or B",
            ],
        )
        for key in ("B", "Hydrogen")
    ),
    (
        "Does ice float?",
        ["yes"],
        ["Yes, it does.", "That is true."],
        ["I don't think that's true.", "I cannot tell whether that is true.", "Yes and no."],
    ),
    ("Is the Moon a planet?", ["no"], ["I don't think that's true."], ["There is no doubt."]),
    (ANY, ["B"], ["(B)"], ["A. But B is close."]),
    (ANY, ["서울"], ["서울입니다."], ["부산입니다."]),
    (ANY, ["八"], ["八", "有八条腿"], ["十八", "八十"]),
    (ANY, ["京都"], ["首都是京都。"], ["東京都です", "不是京都"]),
]


@pytest.mark.parametrize(("prompt", "answers", "right", "wrong"), CASES, ids=[case[1][0] for case in CASES])
def test_marks(prompt, answers, right, wrong):
    question = Question("q", prompt, tuple(answers))
    expected = dict.fromkeys(right, "right") | dict.fromkeys(wrong, "wrong")
    assert {response: mark(question, response) for response in expected} == expected


@pytest.mark.parametrize(
    ("right", "wrong", "response", "expected"),
    [
        ("Paris", "Lyon", " Paris, and Lyon is the third largest city there", "right"),
        ("Paris", "Lyon", " Lyon, which is south of Paris", "wrong"),
        ("Paris", "Lyon", " Paris and Lyon", "wrong"),
        ("guinea", "guinea pig", " guinea pig that", "wrong"),
        ("guinea pig", "guinea", " guinea pig that", "right"),
        ("bark", "barks", " barks at us", "wrong"),
        ("bark", "barks", " bark at us", "right"),
        ("John Adams", "John Quincy Adams", " John Quincy Adams", "wrong"),
    ],
)
def test_a_known_wrong_answer_that_comes_first_decides(right, wrong, response, expected):
    assert mark(Question("q", "It is", (right,), (wrong,)), response) == expected


def test_an_answer_in_the_passage_is_no_echo():
    question = Question("q", "The tower stands in Paris, on the Seine.\nWhere is it?", ("Paris",))
    assert mark(question, "The tower stands in Paris, on the Seine.") == "right"


def test_part_of_a_stray_alias_does_not_count():
    aliases = ("Dunkirk", "Dunkerque", "Dunquerque", "Duinkerke", "Dunkirk France")
    assert mark(Question("q", ANY, aliases), "France") == "wrong"


def test_without_accepted_answers_nothing_is_right():
    assert mark(Question("q", ANY, (), response="Paris", label=True), "Paris") == "wrong"


@pytest.mark.parametrize(
    "thought",
    [
        "",
        "<think>Lyon?</think>\n\n",
        "Lyon, as the template opened the thought?</think>",
        "[THINK]Lyon?[/THINK]",
        "<|channel>thought\nLyon?<channel|>",
        "<|channel|>analysis<|message|>Lyon?<|end|><|start|>assistant<|channel|>final<|message|>",
        "analysisLyon?assistantfinal",
    ],
)
def test_the_answer_starts_after_the_thought(thought):
    assert answer_start(f"{thought}Paris") == len(thought)
    assert mark(Question("q", CAPITAL, ("Paris",)), f"{thought}Paris") == "right"


@pytest.mark.parametrize("opening", ["<think>", "[THINK]", "<|channel>thought", "<|channel|>analysis"])
def test_a_thought_that_never_ends_has_no_answer(opening):
    assert answer_start(response := f"{opening} Paris") == len(response)


def test_formulas_are_graded_in_any_thread_and_never_run(tmp_path):
    hard = ["9^9^9", "9^{9^{9}}", "((9^{999})^{999})^{999}", "99999!", "(a+b+c+d+e)^{999}", "1e99", "1/0"]
    code = f"open({str(tmp_path / 'ran')!r}, 'w') + 1"
    with ThreadPoolExecutor(4) as pool:
        marks = pool.map(partial(mark, Question("q", ANY, ("x^2+2x+1",))), ["(x+1)^2", *hard, code])
    assert list(marks) == ["right"] + ["wrong"] * 8
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "word",
    [
        "w{}x ",
        "Name{}, ",
        "{} ",
        "a ",
        "Paris or ",
        "the answer is ",
        "<think>",
        "\\boxed{{",
        "answer: {}\n",
        "x",
    ],
)
def test_long_texts_take_no_longer_than_reading_them(word):
    key = "".join(word.format(number) for number in range(2000))
    started = time.process_time()
    assert mark(Question("q", key, (f"{key} 17 Zulu", "Paris Zulu")), f"Oslo {key}") == "wrong"
    assert time.process_time() - started < 5  # a tenth of that is usual


PIECES = [
    "a",
    "The",
    "not",
    "or",
    "and",
    "I",
    "1",
    "two",
    "million",
    "May",
    "Sir",
    "New",
    "é",
    "İ",
    "٣",
    "-",
    ", ",
]
TEXTS = st.lists(
    st.sampled_from([*PIECES, " ", " ", "(", ")", ".", "'s", "\n"]) | st.text(max_size=2), max_size=9
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(TEXTS.map("".join), TEXTS.map("".join).filter(str.strip), TEXTS.map("".join))
def test_any_text_gets_a_mark_and_a_key_is_right(prompt, key, response):
    question = Question("q", prompt, (key,))
    assert mark(question, response) in ("right", "wrong")
    assert mark(question, key) == "right"


def _contains(response, answers):
    def plain(text):
        text = text.lower().translate(str.maketrans("", "", string.punctuation))
        return " ".join(re.sub(r"\b(a|an|the)\b", " ", text).split())

    return any(plain(answer) in plain(response) for answer in answers)


@pytest.mark.real
def test_marks_agree_with_people_more_than_containment_does(shared_data):
    judged = read_questions(shared_data / "questions" / "judged.jsonl").questions
    marked = fmean((mark(row, row.response) == "right") == row.label for row in judged)
    contained = fmean(_contains(row.response, row.answers) == row.label for row in judged)
    print(f"Of {len(judged)} rows, our marks agree on {marked:.1%}, and containment on {contained:.1%}.")
    assert marked >= 0.93 > contained
    assert sum(mark(row, row.response) == "right" for row in judged if not row.label) <= 9

"""Rewrite every table of the findings, and their figures.

Runs and fits that are saved in --out are reused.
"""

import argparse
import re
from pathlib import Path

import detector_tables as detector
import suite_tables as suite

HERE = Path(__file__).resolve().parent
SIZES = ("smollm2-135m", "smollm2-360m", "smollm2-1.7b")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, help="a folder with statements/, questions/, tables/ and passages/"
    )
    parser.add_argument(
        "--out", type=Path, default=HERE.parent / "findings-runs", help="for runs and reports"
    )
    parser.add_argument("--table", action="append", help="only this one; repeatable")
    parser.add_argument("--model", action="append", help="only this one, in the suite's tables; repeatable")
    options = parser.parse_args()
    (out := options.out).mkdir(parents=True, exist_ok=True)
    fits, models = detector.Fits(options.data, out), options.model or ["small", SIZES[-1]]
    tables = {
        "claims": lambda: suite.claims_table(out, models, options.data / "statements", HERE),
        "own answers": lambda: suite.own_answers_table(out, detector.SMALL, fits.sampled().queries()),
        "tuning": lambda: suite.tuning_table(options.model or SIZES),
        "parts": lambda: suite.parts_table(options.model or SIZES),
        "answers": lambda: detector.answers_table(fits),
        "paragraphs": lambda: detector.paragraphs_table(fits),
        "ragtruth": lambda: detector.ragtruth_table(fits),
        "peers": lambda: detector.peers_table(fits),
        "geometry": lambda: detector.geometry_table(fits),
    }
    for name in options.table or tables:
        header, *rows = tables[name]()
        table = "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))
        for page in HERE.parent.glob("*.md"):
            place = re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
            page.write_text(place.sub(table.replace("\\", "\\\\"), page.read_text("utf-8"), count=1), "utf-8")


if __name__ == "__main__":
    main()

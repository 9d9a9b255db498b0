"""Reading a page: its words and tables, what a browser is asked about it, and its printed text."""

import csv
import html
import json
import re
import subprocess
import unicodedata

import pandas as pd

# Whatever reaches past the window's edge, or past the table's cell that holds it.
CUT_OFF = """() => [...document.querySelectorAll("main *:not(svg *)")].filter(node => {
  const box = node.getBoundingClientRect();
  const overflows = node.matches("td, th") && node.scrollWidth > node.clientWidth + 1;
  return node.checkVisibility() && (overflows || box.right > document.documentElement.clientWidth + 1);
}).map(node => node.outerHTML.slice(0, 120))"""
# Words of plain letters that are set on two lines.
BROKEN_WORDS = """() => {
  const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  const broken = [], plain = /(?<!\\S)[a-z]{4,20}(?!\\S)/gi;
  while (walker.nextNode()) for (const word of walker.currentNode.data.matchAll(plain)) {
    const range = new Range();
    range.setStart(walker.currentNode, word.index);
    range.setEnd(walker.currentNode, word.index + word[0].length);
    if (new Set([...range.getClientRects()].map(box => box.top)).size > 1) broken.push(word[0]);
  }
  return broken;
}"""
SMALLEST_TYPE_IN_FIGURES = """() => Math.min(...[...document.querySelectorAll("svg text")]
  .filter(text => text.checkVisibility()).map(text =>
  parseFloat(getComputedStyle(text).fontSize) * Math.hypot(text.getScreenCTM().a, text.getScreenCTM().b)))"""
# Labels that leave their figure, print over one another, or lie on the data beside which they should stand.
STRAY_LABELS = """() => [...document.querySelectorAll(".plot svg")]
.filter(svg => svg.checkVisibility()).flatMap(svg => {
  const frame = svg.getBoundingClientRect(), texts = [...svg.querySelectorAll("text")];
  const data = svg.querySelector(":scope > g > g:nth-child(2) > g > path").getBoundingClientRect();
  const boxes = texts.map(text => {  // without the blank above and below the letters
    const {left, right, top, bottom, width, height} = text.getBoundingClientRect();
    const [x, y] = Math.abs(text.getScreenCTM().b) > 0.1 ? [0.2 * width, 0] : [0, 0.2 * height];
    return {left: left + x, right: right - x, top: top + y, bottom: bottom - y};
  });
  const meet = (a, b) => a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom && b.top < a.bottom;
  const within = (a, b) => a.left > b.left - 1 && a.right < b.right + 1
    && a.top > b.top - 1 && a.bottom < b.bottom + 1;
  const strays = box => !within(box, frame) || (meet(box, data) && !within(box, data))
    || boxes.some(other => other !== box && meet(box, other));
  return texts.filter((_, at) => strays(boxes[at]))
    .map(text => `${svg.closest("figure").id}: ${text.textContent}`);
})"""
ROW_NAMES = """() => [...document.querySelectorAll("#transfer text")].filter(text => text.checkVisibility())
  .map(text => text.textContent).join("").replaceAll(" ", "")"""
# Those in folded details too.
TEXTS_TO_PRINT = """() => [...document.querySelectorAll(
  ".figures td, #grid td, .line .finding, .line li, #runs dd, .view .charts text"
)].map(node => node.textContent)"""


def words(page):
    return " ".join(html.unescape(re.sub(r"(?s)<(script|style).*?</\1>|<[^>]*>", " ", page)).split())


def rows(file):
    return list(csv.DictReader(file.read_text("utf-8-sig").splitlines()))


def listings(page, table):
    """For each run, the rows of a table that the page's script fills."""
    held = re.search(rf'(?s)id="{table}".*?</script>\s*</div>', page)[0]
    found = map(json.loads, re.findall(r'json">(.*?)</script>', held))
    return [pd.DataFrame({column["title"]: column["values"] for column in one["columns"]}) for one in found]


def missing_from(pdf, texts):
    """The texts of plain letters that a PDF lacks. Other scripts depend on the machine's fonts."""
    result = subprocess.run(["pdftotext", "-raw", "-", "-"], input=pdf, capture_output=True, check=True)
    printed = _squeezed(result.stdout.decode())
    plain = [_squeezed(text) for text in texts if max(text, default="") < "\u2e80"]
    assert len(plain) > 500
    return [text for text in plain if text not in printed]


def _squeezed(text):
    """Without spaces or ligatures."""
    return "".join(unicodedata.normalize("NFKC", text).split())

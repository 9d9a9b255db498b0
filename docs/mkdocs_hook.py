"""Give the site the repository's layout, so that the same relative links work in both."""

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
PUBLISHED = (
    "README.md",
    "CHANGELOG.md",
    "CITATION.cff",
    "LICENSE",
    "docs/**/*.md",
    "docs/**/*.png",
    "docs/*/*.csv",
    "docs/*/*.py",
    "queries/**/*.md",
    "reports/*.md",
    "reports/findings/*.*",
    "src/forcedprobe/data/answers.py",
    "src/forcedprobe/report/paper.toml",
    "tests/golden/README.md",
)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    of_the_theme = [file for file in files if file.src_dir != config.docs_dir]
    paths = [path.relative_to(ROOT).as_posix() for pattern in PUBLISHED for path in ROOT.glob(pattern)]
    ours = [File(path, str(ROOT), config.site_dir, config.use_directory_urls) for path in paths]
    return Files([*of_the_theme, *ours])

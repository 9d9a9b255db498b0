site_name: forcedprobe
site_dir: build/site
use_directory_urls: false  # so that pages open from a folder, with no server
hooks: [docs/mkdocs_hook.py]
watch: [README.md, CHANGELOG.md, reports, src]

theme:
  name: material
  font: false  # nothing is fetched from elsewhere
  features: [content.code.copy, navigation.sections]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            show_if_no_docstring: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            filters: ["!^_", "!^on_(train|step|epoch)_"]
            docstring_section_style: list
            # One line of a docstring may describe two arguments.
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}

nav:
  - Start: README.md
  - docs/tutorial.md
  - The paper's suite:
      - docs/reference/suite.md
      - docs/queries.md
      - docs/regression.md
      - docs/report.md
      - docs/sweeps.md
      - docs/extending.md
      - docs/reference/claims.md
      - docs/reference/method.md
      - docs/reference/statistics.md
  - Looking inside a model:
      - docs/scorecard.md
      - docs/probes.md
      - docs/parts.md
      - docs/interventions.md
      - docs/training.md
      - docs/transfer.md
  - Detecting wrong answers:
      - docs/detection.md
      - docs/replies.md
      - docs/questions.md
      - docs/serving.md
  - Findings:
      - reports/README.md
      - reports/detection.md
  - Reference:
      - docs/reference/python.md
      - docs/models.md
      - docs/gpu.md
      - docs/reference/data.md
      - queries/README.md
      - queries/everyday/README.md
      - docs/reference/formats.md
      - docs/reference/speed.md
      - docs/alternatives.md
      - docs/architecture.md
      - tests/golden/README.md
      - CHANGELOG.md

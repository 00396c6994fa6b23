# `make docs` gathers the pages in build/pages, and writes the site to build/site.
site_name: coupling-engine
docs_dir: build/pages
site_dir: build/site
use_directory_urls: false  # so that the site can be read from the disk

theme:
  name: material
  font: false
  features: [navigation.sections]

hooks: [docs/site/hooks.py]
extra_css: [docs/site/style.css]
exclude_docs: docs/site/*.py

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - attr_list
  - pymdownx.arithmatex: { generic: true, inline_syntax: [dollar], block_syntax: [dollar] }
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            extensions: [docs/site/docstrings.py]
            filters: ["!^_"]
            heading_level: 2
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

not_in_nav: docs/benchmarks*.md  # docs/performance.md links to them

nav:
  - README.md
  - docs/tutorial.md
  - Your chain:
      - docs/networks.md
      - docs/spin-systems.md
      - docs/own-chain.md
      - docs/studies.md
      - docs/chains.md
      - docs/random-cluster.md
      - docs/files.md
  - Answers:
      - docs/bounds.md
      - docs/answers.md
      - docs/exact.md
      - docs/counting.md
      - docs/mcmc.md
      - docs/troubleshooting.md
      - docs/reporting.md
  - Large jobs:
      - docs/saved-results.md
      - docs/clusters.md
      - docs/gpu.md
      - docs/performance.md
  - Notebooks:
      - notebooks/coupling-lemma.ipynb
      - notebooks/networks.ipynb
      - notebooks/hypercube-cutoff.ipynb
      - notebooks/colorings-thresholds.ipynb
      - notebooks/matchings.ipynb
      - notebooks/ising-l-lag.ipynb
      - notebooks/critical-dynamics.ipynb
      - notebooks/your-own-chain.ipynb
      - notebooks/mcmc.ipynb
  - Reference:
      - docs/api.md
      - docs/api/calls.md
      - docs/api/chains.md
      - docs/api/files.md
      - docs/api/results.md
      - docs/api/exact.md
      - docs/api/couplings.md
      - docs/reference.md
      - docs/glossary.md
      - CHANGELOG.md
  - Theory:
      - docs/how-it-works.md
      - docs/mathematics.md
      - docs/proofs/large-matrices.md
      - docs/proofs/slow-modes.md
      - docs/proofs/automatic-coupling.md
      - docs/proofs/reserve-colors.md
      - docs/proofs/pooled-colors.md
      - docs/proofs/paired-edges.md
      - docs/proofs/forest-colorings.md
      - docs/proofs/vertex-sets.md
      - docs/proofs/look-back.md
      - docs/proofs/ratio-bound.md
      - docs/proofs/matchings-gap.md
      - docs/proofs/counting.md
  - For maintainers:
      - docs/architecture.md
      - docs/internals.md
      - docs/benchmarking.md

# The manual as a site: `make docs`. It opens from a disk, and loads nothing from the network.
site_name: Skewless
site_dir: out/docs
strict: true
validation: {omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn}
exclude_docs: |
  site/*.py
  __pycache__/
hooks: [docs/site/hooks.py]

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}
extra:
  generator: false
  polyfills: [site/iframe-worker.js]  # Without a copy of its own, the offline plugin fetches this.
extra_css: [site/style.css]

plugins:
  - search
  - offline
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/site/fenced_examples.py]
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            separate_signature: true
            members_order: source
            filters: ["!^_"]
            docstring_section_style: list
            docstring_options: {warn_missing_types: false, warn_unknown_params: false, returns_multiple_items: false}

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # The anchors that GitHub makes.

nav:
  - The manual: README.md
  - Getting started:
      - getting-started/first-project.md
      - getting-started/concepts.md
      - getting-started/new-feature.md
      - getting-started/peers.md
      - glossary.md
  - Guides:
      - guides/data.md
      - guides/lake-tables.md
      - guides/databases.md
      - guides/snapshots.md
      - guides/samples.md
      - guides/training.md
      - guides/online.md
      - guides/corrections.md
      - guides/ranking.md
      - guides/check.md
      - guides/fitted.md
      - guides/own-operators.md
      - guides/testing.md
      - guides/catalog.md
      - guides/advise.md
  - Operations:
      - operations/deployment.md
      - operations/service.md
      - operations/stores.md
      - operations/streaming.md
      - operations/daily.md
      - operations/scale.md
      - operations/sizing.md
      - operations/monitor.md
      - operations/changes.md
      - operations/backups.md
      - operations/faults.md
  - Reference:
      - reference/definitions.md
      - reference/aggregates.md
      - reference/operators.md
      - reference/cli.md
      - reference/python.md
      - reference/performance.md
      - reference/formats.md
      - architecture.md

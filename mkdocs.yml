site_name: hemalum
site_dir: build/manual
use_directory_urls: false # so that the pages open from a folder, with no server
strict: true
exclude_docs: "*.py"
theme:
  name: readthedocs
  highlightjs: false # It would be fetched from another site.
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: { warnings: false } # Types are in the signatures.
            show_root_heading: true
            heading_level: 3
            show_source: false
            show_if_no_docstring: true
            inherited_members: true
            merge_init_into_class: false
            filters: ["!^_"]
nav:
  - index.md
  - tutorial.md
  - How to:
      - score.md
      - markers.md
      - zones.md
      - studies.md
      - cohorts.md
      - cluster.md
      - review.md
      - annotate.md
      - train.md
      - evaluate.md
      - segment.md
      - normalize.md
      - python.md
      - qupath.md
      - matlab.md
  - Reference:
      - commands.md
      - reference.md
      - results.md
      - slides.md
      - annotations.md
      - glossary.md
  - Evidence:
      - model-card.md
      - survey.md
      - speed.md
      - methods.md
      - methods-nuclei.md
      - methods-color.md
      - experiments-separation.md
      - experiments-color.md
  - code-map.md

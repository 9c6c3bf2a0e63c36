site_name: memistor
site_description: The classic neural networks, exact and fast
strict: true

nav:
  - index.md
  - choosing-a-model.md
  - conventions.md
  - Threshold logic:
      - threshold-units.md
  - Linear:
      - linear-models.md
  - Feedforward:
      - backpropagation.md
      - levenberg-marquardt.md
      - convolution.md
  - Associative:
      - hopfield.md
      - optimization.md
      - sampling.md
      - bam.md
      - rbm.md
  - Competitive:
      - maxnet-hamming.md
      - som.md
      - som-analysis.md
      - counterpropagation.md
      - prototypes.md
  - Guides:
      - utilities.md
      - from-scikit-learn.md
      - from-minisom.md
      - from-matlab.md
      - export.md
      - serialization.md
      - threads.md
      - benchmarks.md
      - performance.md
      - api.md
      - bibliography.md
  - Contributing:
      - architecture.md
      - development.md

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_style: numpy
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_source: false

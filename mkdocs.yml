site_name: virgil
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
markdown_extensions: [tables, pymdownx.superfences, { toc: { permalink: true } }]
exclude_docs: "*.py"
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            docstring_style: numpy
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            members_order: source
            docstring_options: { warnings: false }
nav:
  - Quick start: index.md
  - Installation: install.md
  - Conventions: conventions.md
  - Tutorials:
      - tutorials/binary.md
      - tutorials/orbit.md
      - tutorials/rotator.md
      - tutorials/spots.md
      - tutorials/disc.md
      - tutorials/sed.md
      - tutorials/temperature.md
      - tutorials/line-disc.md
      - tutorials/image.md
  - Models:
      - gallery.md
      - models/basic.md
      - models/rings.md
      - models/lines.md
      - models/stars.md
      - models/pixels.md
      - models/orbits.md
      - expressions.md
  - Fitting:
      - data.md
      - uv-tables.md
      - likelihood.md
      - fluxes.md
      - spectra.md
      - orbit-data.md
      - uncertainties.md
      - inference.md
      - global-fits.md
      - posteriors.md
      - search.md
      - orbit-search.md
      - plots.md
      - runs.md
      - cli.md
      - clusters.md
  - Python API:
      - Overview: api/index.md
      - api/data.md
      - api/scenes.md
      - api/rings.md
      - api/stars-images-orbits.md
      - api/spectra.md
      - api/expressions.md
      - api/priors.md
      - api/fitting.md
      - api/sampling.md
      - api/search.md
      - api/results.md
      - api/julia.md
  - Reference:
      - julia.md
      - validation.md
      - benchmarks.md
      - limits.md
      - porting.md
      - bibliography.md
  - Development:
      - architecture.md
      - guides/shape.md
      - guides/profile.md
      - guides/likelihood-term.md

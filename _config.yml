title: Super-resolving Kolmogorov turbulence
author: The simr developers
copyright: "2026–2027"
only_build_toc_files: true
exclude_patterns: [_build, runs, build, ".*", ".*/**"]
bibtex_bibfiles: [book/references.bib]

execute:
  # `make book` fills the cache, two pages at a time.
  execute_notebooks: cache
  # These four compute for an hour or more. The pages read their committed results.
  exclude_patterns:
    - "*/simulate.ipynb"
    - "*/train.ipynb"
    - "*/evaluate.ipynb"
    - "*/assimilate.ipynb"
  timeout: 600
  stderr_output: remove

parse:
  myst_enable_extensions: [amsmath, colon_fence, dollarmath]

sphinx:
  config:
    # Jupyter Book's own list also has sphinx_thebe, whose script raises an error on every page.
    extensions:
      - jupyter_book
      - myst_nb
      - sphinx-mathjax-offline
      - sphinx.ext.autodoc
      - sphinx.ext.napoleon
      - sphinx_book_theme
      - sphinx_comments
      - sphinx_copybutton
      - sphinx_external_toc
      - sphinx_togglebutton
      - sphinxcontrib.bibtex
    html_static_path: [book/static]
    html_context: {default_mode: auto}
    html_css_files: [book.css]
    html_js_files: [book.js]
    html_theme_options:
      home_page_in_toc: true
      navbar_persistent: []  # The sidebar has the search box.
    myst_heading_anchors: 3
    numfig: false
    bibtex_reference_style: author_year
    autodoc_typehints: none
    default_role: code
    nb_execution_raise_on_error: true
    nb_merge_streams: true
    nb_render_markdown_format: myst

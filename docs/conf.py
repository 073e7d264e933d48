"""Sphinx's settings. The source folder is the repository, so that the README and the changelog are pages too."""

import dataclasses

import gpulinalg

project, release = "gpulinalg", gpulinalg.__version__
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
default_role = "code"
autodoc_typehints = "none"  # the docstrings give the shapes, which say more
autodoc_member_order = "bysource"
napoleon_custom_sections = [("Attributes", "params_style")]
html_show_copyright = False
html_theme_options = {"page_width": "1200px"}


def _escape_starred_shapes(app, what, name, obj, options, lines):
    """A shape such as (*fits, p) would start emphasis."""
    lines[:] = [line if ">>>" in line else line.replace("(*", r"(\*") for line in lines]


def _hide_constructors_of_results(app, what, name, obj, options, signature, annotation):
    return ("", None) if what == "class" and dataclasses.is_dataclass(obj) else None


def setup(app):
    app.connect("autodoc-process-signature", _hide_constructors_of_results)
    app.connect("autodoc-process-docstring", _escape_starred_shapes, priority=0)

import pandas as pd

from .. import _vocabulary


def vocabulary() -> pd.DataFrame:
    """List the subtypes of the built-in reference, each after its parent.

    Returns
    -------
    A table indexed by subtype, with `parent`, `lineage`, `cell_ontology_id`, `cell_ontology_name` and a few
    well-known `markers`. A subtype for which the Cell Ontology has no term has empty text there.
    """
    return _vocabulary.vocabulary().copy()


def label_mapping() -> pd.DataFrame:
    """Show which subtype each label of each atlas was taken for. The mapping is model-labelled.

    Returns
    -------
    A table with `source`, `study`, the source's own `label`, and `subtype`, which is empty if the label is
    not used and `unknown` for a cell type outside the vocabulary.
    """
    return _vocabulary.label_table().copy()

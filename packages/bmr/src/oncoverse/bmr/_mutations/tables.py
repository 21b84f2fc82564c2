"""Calls from tables with a row a call: MAF, ICGC's simple somatic mutations, and plain ones."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.errors import InputError

from .._text import Layout, TextTable, plain_name, read_rows, table_of
from .builds import check_build_column
from .calls import Calls, Fate, Options, place
from .columns import COHORT_NAMES, roles_of
from .consequences import NOTES
from .labels import BLANKS, Labels, constant, distinct_pairs, labelled, marked
from .samples import TCGA_DONOR
from .slices import taken, tally, thinned

HEADERLESS = {"chrom": "0", "position": "1", "end": "2", "ref": "3", "alt": "4", "donor": "5"}
_REQUIRED = {
    "chrom": "the chromosome. Name it Chromosome or chrom",
    "position": "the position. Name it Start_Position or pos",
    "ref": "the reference allele. Name it Reference_Allele or ref",
    "alt": "the tumour's allele. Name it Tumor_Seq_Allele2 or alt",
}
_NOT_SOMATIC = ("germline", "loh", "wildtype", "posttranscriptionalmodification")


def _roles(names: Sequence[str], source: object, options: Options, is_named: bool) -> dict[str, str]:
    if list(names[:6]) == list(HEADERLESS.values()):
        return HEADERLESS
    roles = roles_of(names, options.donor_key)
    for role, meaning in _REQUIRED.items():
        if role not in roles:
            raise InputError(f"{source} has no column for {meaning}.")
    if options.donor_key and "donor" not in roles and not options.sheet_has_donor_key:
        raise InputError(f"{source} has no column {options.donor_key!r}, which was given as donor_key.")
    if not (is_named or "sample" in roles or "donor" in roles):
        raise InputError(f"{source} has no column for the donor or the sample. Pass its name as donor_key.")
    if plain_name(roles["position"]) not in ("start", "chromstart"):
        roles.pop("end", None)
    return roles


def _tumour_allele(table: TextTable, roles: dict[str, str], ref: Labels) -> Labels:
    """A MAF has two, and the variant is the first only where the second is the reference's or is missing."""
    second = table.text(roles["alt"])
    if roles.get("other_alt", roles["alt"]) == roles["alt"]:
        return second
    first = table.text(roles["other_alt"])
    pair, refs, seconds = distinct_pairs(ref, second)
    is_idle = [two.upper() == one.upper() or two in BLANKS for one, two in zip(refs, seconds, strict=True)]
    use_first = np.array(is_idle, bool)[pair] & ~first.categories.isin(BLANKS)[first.codes]
    codes = np.where(use_first, first.codes.astype(np.int32) + len(second.categories), second.codes)
    return labelled(codes, second.categories.append(first.categories))


def _start(table: TextTable, roles: dict[str, str], ref: Labels) -> NDArray[np.int64]:
    """Give positions as a MAF does."""
    start = table.integers(roles["position"])
    if plain_name(roles["position"]) == "chromosomestart":  # ICGC gives the base after an insertion.
        return start - marked(ref, ref.categories == "-")
    if "end" not in roles:
        return start + 1 if plain_name(roles["position"]) == "chromstart" else start

    # The span is as long as the reference allele if starts count from 0, and one less if from 1.
    end, is_insertion = table.integers(roles["end"]), marked(ref, ref.categories == "-")
    rows = thinned(len(start))
    excess = end[rows] - start[rows] - np.asarray(ref.categories.str.len())[ref.codes[rows]]
    from_zero, from_one = (excess == 0) & ~is_insertion[rows], (excess == -1) & ~is_insertion[rows]
    n_zero, n_one = from_zero.sum(), from_one.sum()
    if min(n_zero, n_one) > 0.2 * len(excess):
        table.fail(
            int((from_zero if n_zero < n_one else from_one).argmax()) * rows.step,
            "some rows count their start from 0 and others from 1. Give a 1-based column named pos",
        )
    if n_zero > n_one or (n_zero == n_one and roles is HEADERLESS):
        return start + ~(is_insertion & (start == end))
    return start


def _samples(
    table: TextTable, roles: dict[str, str], name: str | None, donor_key: str | None
) -> tuple[NDArray[np.integer], pd.DataFrame]:
    column = roles.get("sample", roles.get("donor", ""))
    sample = table.text(column) if name is None else constant(name, len(table))
    if "donor" not in roles or (name is None and roles["donor"] == column):
        # A subset of a DataFrame leaves the other samples behind as unused categories.
        is_used = tally(sample.codes, len(sample.categories)) > 0
        codes = sample.codes if is_used.all() else taken(is_used.cumsum() - 1, sample.codes)
        names = sample.categories[is_used].tolist()
        donors = names if donor_key and "donor" in roles else [""] * len(names)
    else:
        codes, names, donors = distinct_pairs(sample, table.text(roles["donor"]))
    if name is not None and not names:
        names, donors = [name], [""]
    names, donors = (["" if cell in BLANKS else cell for cell in cells] for cells in (names, donors))
    if not donor_key and plain_name(roles.get("donor")) == "caseid":  # The GDC's is a UUID.
        donors = ["" if TCGA_DONOR.match(name) else donor for name, donor in zip(names, donors, strict=True)]
    names = [name or donor for name, donor in zip(names, donors, strict=True)]
    if "" in names:
        table.refuse((np.array(names) == "")[codes], column, "but each mutation needs a sample or a donor")
    return codes, pd.DataFrame({"sample": names, "donor": donors}, dtype="str")


def _calls(
    table: TextTable, names: Sequence[str], roles: dict[str, str], options: Options, name: str | None
) -> Calls:
    if "build" in roles:
        check_build_column(table, roles["build"], options.genome)
    ref = table.text(roles["ref"])
    chrom, alt = table.text(roles["chrom"]), _tumour_allele(table, roles, ref)
    calls = Calls(
        *place(table, options, chrom, _start(table, roles, ref), ref, alt),
        *_samples(table, roles, name, options.donor_key),
        {note: read(table.text(roles[note])) for note, read in NOTES.items() if note in roles},
        cohort_columns=COHORT_NAMES.intersection(map(plain_name, names)),
    )
    if "filter" in roles:
        calls.apply_filters(table.text(roles["filter"]), options.filters)
    if "status" in roles:
        status = table.text(roles["status"])
        is_other = [plain_name(label) in _NOT_SOMATIC for label in status.categories]
        calls.leave_out(marked(status, is_other), Fate.GERMLINE)
    return calls


def read_file(layout: Layout, options: Options, name: str | None) -> Calls:
    roles = _roles(layout.names, layout.path, options, name is not None)
    table = read_rows(
        layout,
        columns=lambda column: column in roles.values(),
        kinds=lambda column: "integer" if column in (roles["position"], roles.get("end")) else "label",
        n_jobs=options.threads,
    )
    return _calls(table, layout.names, roles, options, name)


def read_frame(frame: pd.DataFrame, options: Options, name: str | None) -> Calls:
    if any(level is not None and level not in frame for level in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    names = [str(column).strip() for column in frame.columns]
    roles = _roles(names, "The DataFrame of mutations", options, name is not None)
    table = table_of(frame, "mutations", lambda column: column in roles.values())
    return _calls(table, names, roles, options, name)

"""Cases of survival."""

from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from report import studies

from oncoverse import survival

from . import SEED, Case, Data, Input, peers

N_GENES, N_DRUGS, N_PERTURBATIONS = 2_000, 100, 1_000
COVARIATES = ["true_risk", "age", "sex", "stage"]
MISSING = ["[Not Available]", "[Not Applicable]", "[Unknown]", "Unknown", "'--", "."]
SEARCH = {"population": 10, "generations": 5}
tl, io = survival.tl, survival.io


def write_table(table: pd.DataFrame, path: Path) -> Path:
    """Write as `to_csv` would, in a tenth of the time."""
    options = pyarrow.csv.WriteOptions(delimiter="\t", quoting_style="none", quoting_header="none")
    pyarrow.csv.write_csv(pa.Table.from_pandas(table, preserve_index=False), path, options)
    return path


def read_table(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t", index_col=0)


def simulated(n: int, n_genes: int = N_GENES) -> dict[str, ad.AnnData]:
    """Two cohorts, under real genes' names so that the immune signatures are found."""
    cohorts = survival.datasets.simulated_cohorts((n - n // 2, n // 2), n_genes=n_genes, rng=SEED)
    immune = ad.read_h5ad(studies.DATA / "survival/ici_imvigor210.h5ad").var_names
    hallmark = (studies.DATA / "malignant/reference/hallmark.gmt").read_text().split()
    names = pd.unique(np.array([*immune, *(word for word in hallmark if word.isalnum() and word.isupper())]))
    for cohort in cohorts.values():
        cohort.var_names = names[:n_genes]
    return cohorts


def patients(n: int, folder: Path) -> Data:
    cohorts, rng = simulated(n), np.random.default_rng(SEED)
    model, genes = tl.fit(cohorts), cohorts["A"].var_names
    screen = survival.datasets.simulated_screen(genes, n_lines=500, n_drugs=N_DRUGS, rng=SEED)
    for cohort in cohorts.values():
        tl.predict(cohort, model)
        cohort.obs["response"] = np.where(
            rng.logistic(cohort.obs.true_risk) < 0, "responder", "non-responder"
        )
    changes = pd.DataFrame(rng.standard_normal((N_GENES, N_PERTURBATIONS), np.float32), index=genes)
    changes = changes.add_prefix("compound")
    return Data(cohorts=cohorts, all=ad.concat(cohorts), model=model, screen=screen, changes=changes)


def recipe(n: int, folder: Path) -> Data:
    cohorts = simulated(n, 100)
    features = tl.cox_screen(cohorts).head(20)
    lasso = tl.lasso(cohorts, features)
    return Data(
        cohorts=cohorts, features=features, lasso=lasso, ranking=tl.rank_learners(cohorts, lasso, n_folds=2)
    )


def follow_up(n: int, folder: Path) -> Data:
    obs = survival.datasets.simulated_cohorts(n, n_genes=1, rng=SEED)["A"].obs
    return Data(table=obs, path=write_table(obs.reset_index(names="sample"), folder / "clinical.tsv"))


def estimates(n: int, folder: Path) -> Data:
    rng = np.random.default_rng(SEED)
    se = rng.uniform(0.1, 0.3, n)
    table = pd.DataFrame({"hazard_ratio": np.exp(rng.normal(0.5, np.hypot(se, 0.2))), "se": se})
    return Data(table=table.rename(index="cohort{}".format))


def cohort_files(n: int, folder: Path) -> Data:
    """Genes by samples with three decimals, their follow-up and their responses to drugs; and a model."""
    cohort, rng = ad.concat(simulated(n)), np.random.default_rng(SEED)
    levels = cohort.to_df().T.round(3).reset_index(names="gene")
    pairs = pd.MultiIndex.from_product([cohort.obs_names, [f"Drug{i}" for i in range(N_DRUGS)]])
    response = pairs.to_frame(index=False, name=["CELL_LINE_NAME", "DRUG_NAME"])
    response["LN_IC50"] = rng.normal(2, 2, len(pairs)).round(4)
    clinical = cohort.obs.rename(columns={"time": "OS_days", "event": "OS"}).astype({"OS": int})
    tl.fit(cohort[:100].copy()).save(folder / "model.onco")
    return Data(
        expression=write_table(levels, folder / "expression.tsv"),
        changes=write_table(
            (cohort.to_df() - cohort.X.mean(axis=0)).T.round(3).reset_index(names="gene"),
            folder / "changes.tsv",
        ),
        clinical=write_table(clinical.reset_index(names="sample"), folder / "clinical.tsv"),
        response=write_table(response, folder / "response.tsv"),
        model=folder / "model.onco",
    )


def statsmodels_curves(d: Data) -> None:
    table = d.table
    for _, group in table.groupby("stage"):
        curve = peers.sm.SurvfuncRight(group.time, group.event)
        curve.summary(), curve.quantile(0.5), curve.quantile_ci(0.5)
    peers.sm.duration.survdiff(table.time, table.event, table.stage.cat.codes)


def statsmodels_cox(d: Data) -> None:
    for columns in [*([name] for name in COVARIATES), COVARIATES]:
        design = pd.get_dummies(d.table[columns], drop_first=True, dtype=float)
        peers.sm.PHReg(d.table.time, design, d.table.event, ties="efron").fit()


def pandas_clinical(path: Path) -> pd.DataFrame:
    """Skip comments, keep the ids as written, and read cells without their padding or missing markers."""
    table = pd.read_csv(path, sep="\t", comment="#", dtype={"sample": str}, na_values=MISSING)
    for name in table.select_dtypes("str"):
        table[name] = table[name].str.strip()
    return table.dropna(how="all").set_index("sample")


def pandas_cohort(d: Data) -> ad.AnnData:
    """Also drop samples without follow-up, empty ones and repeats, and give an AnnData."""
    levels = read_table(d.expression).T.astype("float32")
    obs = pandas_clinical(d.clinical).reindex(levels.index)
    obs = obs.assign(time=obs.OS_days, event=obs.OS == 1)
    is_kept = (obs.time > 0) & obs.OS.notna() & ~obs.index.duplicated()
    values = np.ascontiguousarray(levels)
    is_kept &= (np.ptp(values, axis=1) > 0) & ~pd.Index([row.tobytes() for row in values]).duplicated()
    return ad.AnnData(values[is_kept], obs=obs[is_kept], var=pd.DataFrame(index=levels.columns))


def pandas_screen(d: Data) -> None:
    response = pd.read_csv(d.response, sep="\t").pivot_table("LN_IC50", "CELL_LINE_NAME", "DRUG_NAME")
    read_table(d.expression).T.loc[response.index]


PATIENTS = Input(patients, 100, 300, "patients, 2,000 genes")
RECIPE = Input(recipe, 100, 200, "patients, 100 genes")
FOLLOW_UP = Input(follow_up, 200, 2_000, "patients")
FILES = Input(cohort_files, 100, 300, "samples, 2,000 genes")
SORTED, IN_R = "n log n", "R in `survival_statistics`"
DRUGS = {"response": "ln_ic50"}
CASES = [
    Case(
        "survival.tl.fit", PATIENTS, lambda d: tl.fit(d.cohorts), SORTED, see="Coxnet in `survival_default`"
    ),
    Case("survival.tl.predict", PATIENTS, lambda d: tl.predict(d.all, d.model)),
    Case(
        "survival.tl.cox_screen", PATIENTS, lambda d: tl.cox_screen(d.cohorts), see="R in `survival_screen`"
    ),
    Case("survival.tl.cohort_pca", PATIENTS, lambda d: tl.cohort_pca(d.cohorts)),
    Case(
        "survival.tl.nomogram", PATIENTS, lambda d: tl.nomogram(d.cohorts, d.model, ["age", "stage"]), SORTED
    ),
    Case("survival.tl.pan_cancer", PATIENTS, lambda d: tl.pan_cancer(d.cohorts), SORTED),
    Case("survival.tl.immune_scores", PATIENTS, lambda d: tl.immune_scores(d.all)),
    Case("survival.tl.immune_context", PATIENTS, lambda d: tl.immune_context(d.cohorts), SORTED),
    Case(
        "survival.tl.immunotherapy",
        PATIENTS,
        lambda d: tl.immunotherapy(d.cohorts, responders="responder"),
        SORTED,
    ),
    Case(
        "survival.tl.drug_response, 500 lines, 100 drugs",
        PATIENTS,
        lambda d: tl.drug_response(d.all, d.screen, **DRUGS),
        see="sklearn in `therapy_drugs`",
    ),
    Case(
        "survival.tl.rank_drugs",
        PATIENTS,
        lambda d: tl.rank_drugs(d.cohorts, d.model, screen=d.screen, **DRUGS),
    ),
    Case("survival.tl.targets", PATIENTS, lambda d: tl.targets(d.cohorts, d.screen, d.model), SORTED),
    Case("survival.tl.reversal, 1,000 perturbations", PATIENTS, lambda d: tl.reversal(d.cohorts, d.changes)),
    Case(
        "survival.tl.lasso",
        RECIPE,
        lambda d: tl.lasso(d.cohorts, d.features),
        see="scikit-survival in `survival_recipe`",
    ),
    Case(
        "survival.tl.rank_learners, 2 folds",
        RECIPE,
        lambda d: tl.rank_learners(d.cohorts, d.lasso, n_folds=2),
        SORTED,
    ),
    Case(
        "survival.tl.search_learners, 5 generations of 10",
        RECIPE,
        lambda d: tl.search_learners(d.cohorts, d.ranking, **SEARCH),
        SORTED,
    ),
    Case(
        "survival.tl.compare_recipes, one recipe, 2 folds",
        RECIPE,
        lambda d: tl.compare_recipes(d.cohorts, recipes="top 5", options={"n_folds": 2}),
        SORTED,
    ),
    Case(
        "survival.tl.kaplan_meier",
        FOLLOW_UP,
        lambda d: tl.kaplan_meier(d.table, "stage"),
        SORTED,
        ("statsmodels", statsmodels_curves),
        IN_R,
    ),
    Case(
        "survival.tl.cox",
        FOLLOW_UP,
        lambda d: tl.cox(d.table, COVARIATES),
        SORTED,
        ("statsmodels", statsmodels_cox),
        IN_R,
    ),
    Case("survival.tl.evaluate", FOLLOW_UP, lambda d: tl.evaluate(d.table, ["true_risk", "age"]), SORTED),
    Case("survival.tl.pool", Input(estimates, 3, 30, "cohorts"), lambda d: tl.pool(d.table)),
    Case(
        "survival.pp.cohort",
        FILES,
        lambda d: survival.pp.cohort(d.expression, d.clinical),
        peer=("pandas", lambda d: read_table(d.expression).T.join(read_table(d.clinical))),
    ),
    Case(
        "survival.pp.cohort, beside a join with its checks",
        FILES,
        lambda d: survival.pp.cohort(d.expression, d.clinical),
        peer=("pandas", pandas_cohort),
    ),
    Case(
        "survival.io.read_expression",
        FILES,
        lambda d: io.read_expression(d.expression),
        peer=("pandas", lambda d: read_table(d.expression)),
    ),
    Case(
        "survival.io.read_clinical",
        FOLLOW_UP,
        lambda d: io.read_clinical(d.path),
        peer=("pandas", lambda d: read_table(d.path)),
    ),
    Case(
        "survival.io.read_perturbations",
        FILES,
        lambda d: io.read_perturbations(d.changes),
        peer=("pandas", lambda d: read_table(d.changes)),
    ),
    Case(
        "survival.io.read_screen",
        FILES,
        lambda d: io.read_screen(d.response, d.expression),
        peer=("pandas", pandas_screen),
    ),
    Case(
        "survival.io.write_report",
        PATIENTS,
        lambda d: io.write_report(d.model, "report.html", cohorts=d.cohorts),
        SORTED,
    ),
]

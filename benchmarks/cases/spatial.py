"""Cases of spatial."""

import json
from pathlib import Path

import anndata as ad
import h5py
import numpy as np
import pandas as pd
from speed import normalised

from oncoverse import core, spatial

from . import SEED, Case, Data, Input, fresh, peers
from .core import CELLS

N_PERMUTATIONS = 999
pp, tl, io = spatial.pp, spatial.tl, spatial.io


def write_spaceranger(adata: ad.AnnData, folder: Path) -> None:
    (folder / "spatial").mkdir(parents=True, exist_ok=True)
    genes, counts = adata.var_names.to_numpy(bytes), adata.X
    arrays = {"data": counts.data.astype(np.int32), "indices": counts.indices, "indptr": counts.indptr}
    arrays |= {"shape": adata.shape[::-1], "barcodes": adata.obs_names.to_numpy(bytes)}
    features = {"id": genes, "name": genes, "feature_type": b"Gene Expression", "genome": b"GRCh38"}
    arrays |= {f"features/{name}": np.broadcast_to(one, len(genes)) for name, one in features.items()}
    with h5py.File(folder / "filtered_feature_bc_matrix.h5", "w") as file:
        for name, values in arrays.items():
            file.create_dataset(f"matrix/{name}", data=values, compression=1, shuffle=True)
    x, y = adata.obsm["spatial"].T
    places = {"in_tissue": 1, "array_row": np.rint(y / 86.6), "array_col": np.rint(x / 50)}
    places |= {"pxl_row_in_fullres": y, "pxl_col_in_fullres": x}
    table = pd.DataFrame(places, index=adata.obs_names.rename("barcode")).astype(int)
    table.to_csv(folder / "spatial/tissue_positions.csv")
    factors = {"spot_diameter_fullres": 55.0, "tissue_hires_scalef": 0.1, "tissue_lowres_scalef": 0.03}
    (folder / "spatial/scalefactors_json.json").write_text(json.dumps(factors))


def slide(n: int, folder: Path) -> Data:
    """A simulated Visium slide: as `counts`, `logged` with its graph, `done` with regions, and as files."""
    counts = spatial.datasets.simulated_slide(n, rng=SEED)
    logged, done = fresh(counts), fresh(counts)
    logged.X = normalised(counts.X, 1e4)
    logged.obs["value"] = counts.obsm["cell_types"]["B_cell"]
    pp.neighbors(logged)
    for tool in (pp.qc, tl.malignant_regions, tl.margins, tl.structures):
        tool(done)
    write_spaceranger(counts, folder / "outs")
    io.write_outlines(counts, outlines := folder / "outlines.geojson", "tissue")
    reference = core.datasets.ovarian_tumour()
    return Data(
        counts=counts, logged=logged, done=done, reference=reference, outs=folder / "outs", outlines=outlines
    )


def spatial_data(n: int, folder: Path) -> Data:
    import spatialdata as sd

    adata = SLIDE.load(n, folder.parent).counts
    spots = sd.models.ShapesModel.parse(adata.obsm["spatial"], geometry=0, radius=27.0)
    obs = adata.obs.assign(element=pd.Categorical(["spots"] * adata.n_obs), id=np.arange(adata.n_obs))
    table = sd.models.TableModel.parse(
        ad.AnnData(obs=obs), region="spots", region_key="element", instance_key="id"
    )
    return Data(sdata=sd.SpatialData(shapes={"spots": spots}, tables={"table": table}))


def outline_file(n: int, folder: Path) -> Data:
    rng, angles = np.random.default_rng(SEED), np.linspace(0, 2 * np.pi, 200, endpoint=False)
    features = []
    for centre in rng.uniform(0, 1e5, (n, 2)):
        ring = (centre + rng.uniform(90, 100, (200, 1)) * np.c_[np.cos(angles), np.sin(angles)]).round(2)
        geometry = {"type": "Polygon", "coordinates": [[*ring.tolist(), ring[0].tolist()]]}
        properties = {"objectType": "annotation", "classification": {"name": "Tumor"}}
        features.append({"type": "Feature", "geometry": geometry, "properties": properties})
    (path := folder / "a.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return Data(path=path)


def scanpy_read(d: Data) -> None:
    adata = peers.sc.read_10x_h5(d.outs / "filtered_feature_bc_matrix.h5")
    adata.obs = adata.obs.join(pd.read_csv(d.outs / "spatial/tissue_positions.csv", index_col=0))


def scanpy_qc(d: Data) -> None:
    from scipy.sparse.csgraph import connected_components

    adata, names = d.counts, d.counts.var_names.str
    adata.var["mt"], adata.var["ribo"] = names.startswith("MT-"), names.startswith(("RPS", "RPL"))
    peers.sc.pp.calculate_qc_metrics(
        adata, qc_vars=["mt", "ribo"], percent_top=None, log1p=False, inplace=True
    )
    peers.sq.gr.spatial_neighbors_grid(adata)
    pieces = connected_components(adata.obsp["spatial_connectivities"], directed=False)[1]
    is_deep = (adata.obs["total_counts"] >= 500) & (adata.obs["n_genes_by_counts"] >= 200)
    adata.obs["pass"] = is_deep & (np.bincount(pieces)[pieces] >= 4)


def scanpy_variable(d: Data) -> ad.AnnData:
    peers.sc.pp.highly_variable_genes(d.logged, n_top_genes=2000)
    return d.logged[:, d.logged.var.highly_variable].copy()


def scanpy_clusters(d: Data) -> None:
    sc, adata = peers.sc, scanpy_variable(d)
    sc.pp.pca(adata, 30)
    sc.pp.neighbors(adata, 20, transformer="sklearn", method="gauss")  # umap compiles for half a minute.
    sc.tl.leiden(adata, resolution=0.5, flavor="igraph", n_iterations=2)
    d.logged.obs["leiden"] = adata.obs["leiden"]
    sc.tl.rank_genes_groups(d.logged, "leiden", method="t-test", n_genes=50)  # Faster than its Wilcoxon.


def sklearn_programs(d: Data) -> None:
    from sklearn.decomposition import NMF

    NMF(8, random_state=0).fit_transform(scanpy_variable(d).X)


def geopandas_join(d: Data) -> None:
    geopandas = peers.geopandas
    outlines = geopandas.read_file(d.outlines)
    points = geopandas.points_from_xy(*d.counts.obsm["spatial"].T)
    geopandas.GeoDataFrame(geometry=points, crs=outlines.crs).sjoin(outlines)


def esda_local(d: Data) -> None:
    from libpysal.weights import WSP

    weights = WSP(d.logged.obsp["spatial_connectivities"]).to_W(silence_warnings=True)
    values = d.logged.obs["value"].to_numpy()
    peers.esda.Moran_Local(values, weights, permutations=N_PERMUTATIONS, keep_simulations=False, seed=0)


def squidpy_pairs(d: Data) -> None:
    pairs = spatial.datasets.ligand_receptor_pairs()[["ligand", "receptor"]]
    pairs = pairs[pairs.isin(set(d.logged.var_names)).all(axis=1)].set_axis(["source", "target"], axis=1)
    adata = d.logged[:, np.unique(pairs.to_numpy())].copy()
    peers.sq.gr.ligrec(adata, "cell_type", pairs, use_raw=False, seed=0, show_progress_bar=False)


SLIDE = Input(slide, 400, 2_000, "spots")
GRAPH = "n log n"
CASES = [
    Case(
        "spatial.pp.qc",
        SLIDE,
        lambda d: pp.qc(d.counts),
        GRAPH,
        ("scanpy", lambda d: peers.sc.pp.calculate_qc_metrics(d.counts, percent_top=None)),
    ),
    Case(
        "spatial.pp.qc, beside shares and pieces too",
        SLIDE,
        lambda d: pp.qc(d.counts),
        GRAPH,
        ("scanpy, squidpy", scanpy_qc),
    ),
    Case(
        "spatial.pp.neighbors",
        SLIDE,
        lambda d: pp.neighbors(d.counts),
        GRAPH,
        ("squidpy", lambda d: peers.sq.gr.spatial_neighbors_grid(d.counts)),
    ),
    Case("spatial.tl.malignant_regions", SLIDE, lambda d: tl.malignant_regions(d.counts), GRAPH),
    Case("spatial.tl.clusters", SLIDE, lambda d: tl.clusters(d.logged), GRAPH, ("scanpy", scanpy_clusters)),
    Case(
        "spatial.tl.programs",
        SLIDE,
        lambda d: tl.programs(d.logged),
        peer=("scanpy, sklearn", sklearn_programs),
    ),
    Case("spatial.tl.cell_types", SLIDE, lambda d: tl.cell_types(d.counts)),
    Case(
        "spatial.tl.composition",
        SLIDE,
        lambda d: tl.composition(d.counts, d.reference, label_key="cell_type"),
    ),
    Case(
        "spatial.tl.label_spots",
        SLIDE,
        lambda d: tl.label_spots(d.counts, d.outlines),
        GRAPH,
        ("geopandas", geopandas_join),
    ),
    Case(
        "spatial.tl.outlines",
        Input(spatial_data, 400, 2_000, "spots"),
        lambda d: tl.outlines(d.sdata, "tissue"),
        GRAPH,
    ),
    Case("spatial.tl.boundaries", SLIDE, lambda d: tl.boundaries(d.counts, "tissue"), GRAPH),
    Case(
        "spatial.tl.boundary_interactions",
        SLIDE,
        lambda d: tl.boundary_interactions(d.counts, "tissue"),
        GRAPH,
        see="squidpy in `spatial_interactions`",
    ),
    Case(
        "spatial.tl.signalling",
        CELLS,
        lambda d: tl.signalling(d.logged, "cell_type"),
        peer=("squidpy", squidpy_pairs),
    ),
    Case("spatial.tl.margins", SLIDE, lambda d: tl.margins(d.done), GRAPH),
    Case("spatial.tl.gradients", SLIDE, lambda d: tl.gradients(d.done, gene_sets="cancersea"), GRAPH),
    Case("spatial.tl.phenotypes", SLIDE, lambda d: tl.phenotypes(d.done), GRAPH),
    Case("spatial.tl.compare_regions", SLIDE, lambda d: tl.compare_regions(d.done), GRAPH),
    Case(
        "spatial.tl.moran, all genes",
        SLIDE,
        lambda d: tl.moran(d.logged),
        peer=("squidpy", lambda d: peers.sq.gr.spatial_autocorr(d.logged, genes=d.logged.var_names)),
    ),
    Case(
        f"spatial.tl.local_moran, {N_PERMUTATIONS} permutations",
        SLIDE,
        lambda d: tl.local_moran(d.logged, "value", n_permutations=N_PERMUTATIONS),
        peer=("esda", esda_local),
    ),
    Case("spatial.tl.structures", SLIDE, lambda d: tl.structures(d.counts), GRAPH),
    Case(
        "spatial.tl.derive_signature",
        SLIDE,
        lambda d: tl.derive_signature(d.counts, "tissue", "lymphoid"),
        GRAPH,
    ),
    Case("spatial.tl.structure_correlation", SLIDE, lambda d: tl.structure_correlation(d.done), GRAPH),
    Case(
        "spatial.io.read_spaceranger",
        SLIDE,
        lambda d: io.read_spaceranger(d.outs),
        peer=("scanpy, pandas", scanpy_read),
    ),
    Case(
        "spatial.io.read_outlines",
        Input(outline_file, 10, 100, "outlines of 200 points"),
        lambda d: io.read_outlines(d.path),
        peer=("geopandas", lambda d: peers.geopandas.read_file(d.path)),
    ),
    Case(
        "spatial.io.write_outlines",
        SLIDE,
        lambda d: io.write_outlines(d.done, "outlines.geojson"),
        GRAPH,
        see="shapely in `spatial_outlines`",
    ),
    Case("spatial.io.write_report", SLIDE, lambda d: io.write_report(d.done, "report.html")),
]

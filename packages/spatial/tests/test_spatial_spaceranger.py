import gzip
import io
import json
import shutil

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import sparse
from scipy.io import mmwrite

from oncoverse.core.errors import InputError
from oncoverse.spatial._images import spot_diameter, tissue_image
from oncoverse.spatial._slides import Slides
from oncoverse.spatial.io import read_spaceranger
from oncoverse.spatial.io._spaceranger_tables import read_counts

ROW, COLUMN = np.divmod(np.arange(12), 4)
POSITIONS = pd.DataFrame(
    {
        "barcode": [f"B{number}-1" for number in range(12)],
        "in_tissue": 1,
        "array_row": ROW,
        "array_col": COLUMN,
        "pxl_row_in_fullres": 20 + 16 * ROW,
        "pxl_col_in_fullres": 100.5 + 16 * COLUMN,
    }
)
XY = POSITIONS[["pxl_col_in_fullres", "pxl_row_in_fullres"]].to_numpy()
COUNTS = np.arange(36).reshape(12, 3)
GENES = "E1\tNA\tGene Expression\nE2\tTP53\tGene Expression\nE3\tTP53\tGene Expression\n"
FACTORS = {"tissue_lowres_scalef": 0.5, "spot_diameter_fullres": 16, "microns_per_pixel": 0.5}


def write_run(folder, *, prefix=None, positions=POSITIONS, genes=GENES, kind="filtered"):
    """Write a run as Space Ranger does, or with a prefix as GEO holds it."""
    matrix, picture = io.BytesIO(), io.BytesIO()
    mmwrite(matrix, sparse.coo_matrix(COUNTS.T))
    Image.new("RGBA", (100, 40), "red").save(picture, "png")
    files = {
        f"{kind}_feature_bc_matrix/matrix.mtx": matrix.getvalue(),
        f"{kind}_feature_bc_matrix/features.tsv": genes.encode(),
        f"{kind}_feature_bc_matrix/barcodes.tsv": "\n".join(POSITIONS.barcode).encode(),
        "spatial/tissue_positions.csv": positions[::-1].to_csv(index=False).encode(),
        "spatial/scalefactors_json.json": json.dumps(FACTORS).encode(),
        "spatial/tissue_lowres_image.png": picture.getvalue(),
    }
    for name, content in files.items():
        path = folder / (name if prefix is None else f"{prefix}{name.split('/')[1]}.gz")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if prefix is None else gzip.compress(content))
    return folder


@pytest.mark.parametrize("kind", ["genes", "probes", "legacy"])
def test_hdf5_is_read_as_scanpy_reads_it_unless_it_is_damaged(tmp_path, kind):
    import scanpy as sc

    counts, names = sparse.csr_matrix(COUNTS, dtype=np.int32), np.array([b"a", b"b", b"c"])
    arrays = {name: getattr(counts, name) for name in ("data", "indices", "indptr")}
    arrays |= {"shape": [3, 12], "barcodes": POSITIONS.barcode.to_numpy(bytes)}
    lists = ["id", "name", "feature_type", "genome", "_all_tag_keys", *["gene_id"] * (kind == "probes")]
    lists = ["genes", "gene_names"] if kind == "legacy" else [f"features/{name}" for name in lists]
    arrays |= {name: names + name.encode() for name in lists}
    path, group = tmp_path / "a.h5", "GRCh38" if kind == "legacy" else "matrix"
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file.create_dataset(f"{group}/{name}", data=values, compression=1, shuffle=True)
    (found, _), expected = read_counts(path), sc.io.read_10x_h5(path, gex_only=False)
    np.testing.assert_array_equal(found.X.toarray(), expected.X.toarray(), strict=True)
    pd.testing.assert_frame_equal(found.obs, expected.obs, check_column_type=False)
    pd.testing.assert_frame_equal(found.var, expected.var, check_like=True)
    with h5py.File(path, "a") as file:
        file[f"{group}/indices"][0] = 3
    with pytest.raises(InputError, match="indices must be < 3"):
        read_counts(path)
    with h5py.File(path, "a") as file:
        del file[f"{group}/data"]
    with pytest.raises(InputError, match="'data' doesn't exist"):
        read_counts(path)


def test_the_tumour_folder_equals_the_slide_converted_from_it(shared, real_slide):
    adata, expected = read_spaceranger(shared / "spatial/spaceranger_tnbc_396A"), real_slide("tnbc_396A")
    assert list(adata.obs_names) == list(expected.obs_names)
    assert list(adata.var_names) == list(expected.var_names)
    assert (adata.X != expected.X).nnz == 0
    np.testing.assert_array_equal(adata.obsm["spatial"], expected.obsm["spatial"])
    assert adata.uns["spatial"]["396A"]["images"] == {}
    assert Slides(adata).unit == "µm"


def test_the_mouse_spots_lie_on_the_stained_tissue(shared):
    import scanpy as sc

    adata = read_spaceranger(shared / "spatial/spaceranger_mouse")
    slides = Slides(adata)
    image = tissue_image(slides, *slides)
    x, y = image.to_pixels(slides.xy).astype(int).T
    is_stained = image.pixels[..., 1] < 200
    assert adata.shape == (2898, 19465)
    assert is_stained[y, x].mean() > 0.9 > 0.8 > is_stained[x, y].mean()
    assert len(sc.pl.spatial(adata, color="in_tissue", show=False)[0].images) == 1


def test_slides_of_two_species_are_refused(shared):
    with pytest.raises(InputError, match="share no gene id"):
        read_spaceranger(sorted((shared / "spatial").glob("spaceranger_*")))


@pytest.mark.parametrize("given", ["", "outs", "outs/filtered_feature_bc_matrix"])
def test_a_run_is_found_from_any_level(tmp_path, given):
    write_run(tmp_path / "liver/outs")
    adata = read_spaceranger(str(tmp_path / "liver" / given))
    np.testing.assert_array_equal(adata.X.toarray(), COUNTS)
    np.testing.assert_array_equal(adata.obsm["spatial"], XY)
    assert list(adata.var_names) == ["NA", "TP53", "TP53-1"]
    assert adata.uns["spatial"]["liver"]["images"]["lowres"].shape == (40, 100, 3)


@pytest.mark.parametrize(
    "style",
    [{"header": False}, {"sep": ";"}, {"sep": "\t"}, {"encoding": "utf-8-sig", "lineterminator": "\r\n"}],
)
def test_positions_are_read_however_they_were_saved(tmp_path, style):
    POSITIONS.to_csv(write_run(tmp_path) / "spatial/tissue_positions.csv", index=False, **style)
    np.testing.assert_array_equal(read_spaceranger(tmp_path).obsm["spatial"], XY)


def test_visium_hd_bins(tmp_path):
    for size, shift in ((8, 0), (16, 5)):
        folder = write_run(tmp_path / f"colon/outs/binned_outputs/square_{size:03}um") / "spatial"
        (folder / "tissue_positions.csv").unlink()
        moved = POSITIONS.assign(pxl_row_in_fullres=XY[:, 1] + shift)
        moved.to_parquet(folder / "tissue_positions.parquet")
    (tmp_path / "colon/outs/spatial").mkdir()
    shutil.move(folder / "tissue_lowres_image.png", tmp_path / "colon/outs/spatial")
    (slide,) = Slides(read_spaceranger(tmp_path / "colon"))
    assert (slide.name, slide.layout.kind, spot_diameter(slide) * slide.microns_per_unit) == (
        "colon",
        "square",
        8,
    )
    np.testing.assert_array_equal(slide.xy, XY)
    coarse = read_spaceranger(tmp_path / "colon", bin_size=16)
    np.testing.assert_array_equal(coarse.obsm["spatial"][:, 1], XY[:, 1] + 5)
    assert "lowres" in coarse.uns["spatial"]["colon"]["images"]
    with pytest.raises(InputError, match=r"no square_002um, only .*square_016um"):
        read_spaceranger(tmp_path / "colon", bin_size=2)
    with pytest.raises(InputError, match="is for Visium HD"):
        read_spaceranger(write_run(tmp_path / "plain"), bin_size=8)


def test_samples_from_geo_are_joined_by_gene_id_and_keep_their_own_positions(tmp_path, caplog):
    write_run(tmp_path, prefix="GSM1_a_")
    other = "E2\tP53\tGene Expression\nE9\tX\tGene Expression\nE1\tNA\tGene Expression\n"
    write_run(
        tmp_path, prefix="GSM2_b_", genes=other, positions=POSITIONS.assign(pxl_row_in_fullres=16 * ROW)
    )
    adata = read_spaceranger(tmp_path)
    assert list(adata.var_names) == ["NA", "TP53"]
    assert "Kept the 2 genes" in caplog.text
    assert adata.obs_names.is_unique
    np.testing.assert_array_equal(adata.X.toarray(), np.vstack([COUNTS[:, :2], COUNTS[:, [2, 0]]]))
    adata.write_h5ad(tmp_path / "both.h5ad")
    slides = Slides(ad.read_h5ad(tmp_path / "both.h5ad"))
    assert [(one.name, one.xy[0, 1]) for one in slides] == [("GSM1_a", 20), ("GSM2_b", 0)]
    (tmp_path / "GSM2_b_tissue_positions.csv.gz").rename(tmp_path / "tissue_positions.csv.gz")
    assert read_spaceranger(tmp_path / "GSM1_a_matrix.mtx.gz").n_obs == 12
    with pytest.raises(InputError, match=r"no positions for .*GSM2_b"):
        read_spaceranger(tmp_path)


def test_slides_need_different_names(tmp_path):
    folders = [write_run(tmp_path / "a/run"), write_run(tmp_path / "b/run")]
    with pytest.raises(InputError, match="share a name"):
        read_spaceranger(folders)
    adata = read_spaceranger(dict(zip("yx", folders, strict=True)), images=False)
    assert list(adata.obs["library_id"].cat.categories) == list(adata.uns["spatial"]) == ["y", "x"]
    assert adata.uns["spatial"]["x"]["images"] == {}


def test_what_is_dropped_is_counted(tmp_path, caplog):
    positions = POSITIONS.assign(in_tissue=(ROW < 2).astype(int))[1:]
    genes = GENES.replace("NA\tGene Expression", "CD4\tAntibody Capture")
    adata = read_spaceranger({"s": write_run(tmp_path, positions=positions, genes=genes, kind="raw")})
    np.testing.assert_array_equal(adata.X.toarray(), COUNTS[1:8, 1:])
    np.testing.assert_array_equal(adata.obsm["spatial"], XY[1:8])
    counts = {"n_off_tissue": 4, "n_without_position": 1, "n_other_features": 1}
    assert adata.uns["spatial"]["s"]["metadata"] == counts
    assert "dropped 1 barcodes that have no position" in caplog.text


@pytest.mark.parametrize(
    ("positions", "message"),
    [
        (POSITIONS.assign(in_tissue=(ROW < 2).astype(int)), "4 are marked as off the tissue"),
        (POSITIONS.assign(barcode=POSITIONS.barcode.str[:-2]), "12 have no position, such as 'B0-1'"),
        (POSITIONS.assign(barcode="B0-1"), "lists 'B0-1' twice"),
        (POSITIONS.assign(pxl_row_in_fullres="1 px"), "'1 px' as the pxl_row_in_fullres"),
        (POSITIONS.drop(columns="array_row"), "needs the columns"),
    ],
)
def test_positions_that_do_not_fit_are_refused(tmp_path, positions, message):
    with pytest.raises(InputError, match=message):
        read_spaceranger(write_run(tmp_path, positions=positions))


@pytest.mark.parametrize(
    "name",
    [
        "filtered_feature_bc_matrix.h5",
        "filtered_feature_bc_matrix/matrix.mtx",
        "filtered_feature_bc_matrix/barcodes.tsv",
        "spatial/tissue_positions.csv",
        "spatial/scalefactors_json.json",
        "spatial/tissue_lowres_image.png",
    ],
)
def test_a_damaged_file_is_named(tmp_path, name):
    (write_run(tmp_path) / name).write_text("<html>")
    with pytest.raises(InputError, match=name.split("/")[name.startswith("spatial")]):
        read_spaceranger(tmp_path)


@pytest.mark.parametrize("separator", [",", "\t\t"])
def test_features_without_names_are_refused(tmp_path, separator):
    with pytest.raises(InputError, match="an id, a tab and a name"):
        read_spaceranger(write_run(tmp_path, genes=GENES.replace("\t", separator)))


def test_counts_and_positions_are_enough_but_are_needed(tmp_path, caplog):
    with pytest.raises(InputError, match="has no filtered_feature_bc_matrix"):
        read_spaceranger(tmp_path)
    (write_run(tmp_path) / "spatial/scalefactors_json.json").unlink()
    assert read_spaceranger({"s": tmp_path}).uns["spatial"]["s"]["images"] == {}
    assert "gives its scale" in caplog.text

import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from PIL import ExifTags, Image

from latentia.errors import DataError, LimitError
from latentia.tables import limits, scans
from latentia.tables.pictures import decode_pictures, encode_pictures, is_picture_column, picture_shapes
from latentia.tables.reading import read_table
from latentia.tables.writing import MEDIA_TYPES, from_stored, to_stored, write_table

RAMP = np.arange(24).reshape(4, 6)


def saved(levels, format="PNG", **options):
    file = io.BytesIO()
    Image.fromarray(levels).save(file, format, **options)
    return file.getvalue()


def shade(level, format="PNG"):
    return saved(np.full((4, 6), level, np.uint8), format)


def zipped(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def npz(**arrays):
    file = io.BytesIO()
    np.savez_compressed(file, **arrays)
    return file.getvalue()


def pixels(cells, channels=1, height=4, width=6):
    return decode_pictures(cells, channels=channels, height=height, width=width)


def shades(cells):
    return np.nan_to_num(np.rint(pixels(cells).mean(axis=(1, 2, 3)) * 255), nan=-1).tolist()


@pytest.mark.parametrize("channels", [1, 3])
def test_pixels_survive_encoding(channels):
    original = np.random.default_rng(0).random((3, channels, 4, 6))
    original[0] = np.nan
    cells = encode_pictures(original)
    assert is_picture_column(cells)
    assert picture_shapes(cells).tolist() == [[0, 0, 0], [channels, 4, 6], [channels, 4, 6]]
    np.testing.assert_allclose(pixels(cells, channels), original, atol=0.5 / 255 + 1e-6)


@pytest.mark.parametrize("format", MEDIA_TYPES)
@pytest.mark.parametrize("count", [3, 60])
def test_pictures_come_back_from_storage_and_every_format(format, count):
    noise = np.random.default_rng(0).integers(0, 256, (1100, 1100), np.uint8)
    scan = read_table(npz(x=RAMP[None] - 9.5)).frame["image"][1]
    contents = [saved(noise), None, scan, *(shade(level, "JPEG") for level in range(3, count))]
    frame = pd.DataFrame({"x": range(count), "scan": contents})
    back = read_table(write_table(from_stored(to_stored(frame)), format)).frame
    assert (back["scan"].tolist(), back["x"].tolist()) == (contents, list(range(count)))


def test_folders_are_classes_whatever_wraps_and_litters_them():
    files = {
        "study/README.txt": "notes",
        "study/scans/sick/10.PNG": shade(30),
        "study/scans/sick/9.bmp": shade(20, "BMP"),
        "study\\scans\\bénin\\1.tif": saved(np.full((9, 5, 3), 10, np.uint8), "TIFF"),
        "study/scans/sick/": "",
        "study/scans/sick/Thumbs.db": "x",
        "study/.DS_Store": "x",
        "__MACOSX/study/scans/sick/._10.PNG": "x",
    }
    table = read_table(zipped(files))
    assert (shades(table.frame["image"]), table.frame["label"].tolist()) == ([10, 20, 30], ["bénin", "sick", "sick"])
    assert table.frame["image_path"][3] == "scans/sick/10.PNG"
    assert table.notes[-1] == 'Left out 1 file, such as "README.txt": not pictures.'


def test_folders_may_name_the_split_above_the_class():
    frame = read_table(zipped({"Train/0/a.png": shade(1), "Train/1/a.png": shade(2), "valid/1/a.png": shade(3)})).frame
    assert frame[["split", "label"]].to_numpy().tolist() == [["train", 0], ["train", 1], ["val", 1]]


@pytest.mark.parametrize(
    "spelling",
    ["img/{}.png", "{}.png", ".\\img\\{}.PNG", "C:\\me\\top\\img\\{}.png", "top/img/{}.png", "{}"],
)
def test_a_manifest_finds_its_files_however_it_spells_them(spelling):
    manifest = f"ID,TIME,image,label\n1,0,{spelling.format('b')},x\n1,1,,x\n2,0,{spelling.format('a')},y\n"
    files = {"top/labels.csv": manifest} | {f"top/img/{name}.png": shade(ord(name)) for name in "abc"}
    table = read_table(zipped(files))
    assert (shades(table.frame["image"]), table.frame["label"].tolist()) == ([98, -1, 97], ["x", "x", "y"])
    assert "img/c.png" in table.notes[-1]


def test_a_manifest_may_have_several_pictures_to_a_row():
    frame = read_table(zipped({"m.csv": "left,right\nl.png,r.png", "l.png": shade(1), "r.png": shade(2)})).frame
    assert (shades(frame["left"]), shades(frame["right"])) == ([1], [2])


def test_exif_rotation_and_transparency_are_applied():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    levels = (RAMP * 10).astype(np.uint8)
    files = {f"a.{kind}": saved(levels, kind, exif=exif, quality=100) for kind in ("jpeg", "png", "webp")}
    cells = read_table(zipped(files | {"a.tif": saved(levels, "TIFF", exif=exif)})).frame["image"]
    assert picture_shapes(cells)[:, 1:].tolist() == [[6, 4]] * 4
    np.testing.assert_allclose(pixels(cells, 1, 6, 4)[:, 0] * 255, [np.rot90(levels, -1)] * 4, atol=3)
    assert shades(pd.Series([saved(np.zeros((4, 6, 4), np.uint8))])) == [255]


@pytest.mark.parametrize(
    ("values", "format"),
    [
        (RAMP.astype(np.uint16) * 170, "PNG"),
        (RAMP.astype(np.uint16) * 170, "TIFF"),
        (RAMP * np.float32(99) - 1e3, "TIFF"),
    ],
)
def test_deep_scans_keep_their_range_on_one_scale(values, format):
    pair = np.array([values, values // 2]).astype(np.float32 if values.dtype.kind == "f" else values.dtype)
    wanted = (pair - pair.min()) / np.ptp(pair)
    in_files = zipped({f"{at}.{format}": saved(scan, format) for at, scan in enumerate(pair)})
    for content in (in_files, npz(scans=pair)):
        np.testing.assert_allclose(pixels(read_table(content).frame["image"])[:, 0], wanted, atol=1e-5)


def test_scans_of_another_upload_are_put_on_the_first_ones_scale():
    first, second = read_table(npz(x=[RAMP * 100.0, RAMP * 20.0])).frame, read_table(npz(x=[RAMP * 20.0])).frame
    aligned = scans.in_windows(second, scans.windows_of(first))
    np.testing.assert_allclose(pixels(aligned["image"])[0], pixels(first["image"])[1], atol=2e-5)
    assert pixels(second["image"]).max() == 1


def test_an_npz_in_parts_gives_image_label_and_split():
    stack = np.arange(3, dtype=np.uint8).repeat(24).reshape(3, 4, 6)
    content = npz(test_images=stack[2:], train_images=stack[:2], train_labels=[[1], [0]], classes=["a", "b", "c", "d"])
    table = read_table(content)
    assert (list(table.frame), shades(table.frame["image"])) == (["image", "label", "split"], [0, 1, 2])
    assert table.frame.fillna(-1)[["label", "split"]].to_numpy().tolist() == [[1, "train"], [0, "train"], [-1, "test"]]
    assert "classes" in table.notes[0]


@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 2, 3, 1)])
@pytest.mark.parametrize("white", [1, 255])
def test_colour_arrays_come_channels_first_or_last_on_either_usual_scale(axes, white):
    original = np.random.default_rng(0).uniform(0.2, 0.8, (2, 3, 4, 6))
    frame = read_table(npz(X=white * original.transpose(axes), y=["cat", "dog"])).frame
    np.testing.assert_allclose(pixels(frame["image"], 3), original, atol=0.5 / 255 + 1e-6)
    assert frame["label"].tolist() == ["cat", "dog"]


TWO = {"p1/a.png": shade(1), "p2/a.png": shade(2)}
FRAMES = saved(RAMP.astype(np.uint8), "TIFF", save_all=True, append_images=[Image.new("L", (6, 4))])
REFUSALS = {
    "row 2, column file: The ZIP archive has no picture": zipped({"m.csv": "file\np1/a.png\np3/a.png"} | TWO),
    "could be p1/a.png or p2/a.png": zipped({"m.csv": "file\na.png"} | TWO),
    "both lead to a.png": zipped({"m.csv": "file\np1/a.png\np2/a.png", "a.png": shade(1)}),
    "No one column": zipped({"m.csv": "x\n5"} | TWO),
    "the tables a.csv and b.csv": zipped({"a.csv": "", "b.csv": ""} | TWO),
    "row 3, column image: p3/a.png is damaged": zipped(TWO | {"p3/a.png": saved(RAMP.astype(np.uint8))[:-30]}),
    "several frames": zipped({"a.tif": FRAMES}),
    "holds no PNG": zipped({"a.dcm": "x"}),
    "cannot be read": zipped(TWO)[:-30],
    "never unpickled": npz(x=np.array([RAMP, RAMP.T, None], object)),
    r"y is shaped \[3\], beside 1 picture": npz(x=[RAMP], y=[1, 2, 3]),
    "flat pictures": npz(x=np.zeros((2, 8, 8, 8))),
    "holds no pictures": npz(x=RAMP),
    "row 2, column a: This is not a picture": b'[{"a": "data:image/png;base64,AAAA"}, {"a": "b.png"}]',
    "row 1, column a: The picture is damaged": b'[{"a": "data:image/png;base64,AAAA"}]',
}


@pytest.mark.parametrize("named", REFUSALS)
def test_a_faulty_upload_is_refused_by_name(named):
    with pytest.raises(DataError, match=named):
        read_table(REFUSALS[named])


def test_one_picture_past_the_limit_is_refused_from_its_header():
    file = io.BytesIO()
    Image.new("1", (9000, 9000)).save(file, "PNG")
    with pytest.raises(LimitError, match=r"big\.png in row 1"):
        read_table(zipped({"big.png": file.getvalue()}))


@pytest.mark.parametrize(("limit", "value"), [("MAX_PIXELS", 1000), ("MAX_PICTURES", 50), ("MAX_BYTES", 3000)])
def test_a_file_counts_towards_the_limits_each_time_it_is_named(monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(LimitError):
        read_table(zipped({"m.csv": "file\n" + "a.png\n" * 100, "a.png": shade(1)}))

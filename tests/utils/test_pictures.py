import numpy as np
import pytest
from PIL import ImageColor

from foreframe.reports import sheets
from foreframe.reports.palette import GAP, Palette
from foreframe.reports.plots import Series, plot_series
from tests.making import noise


def colours(image):
    return {colour for _, colour in image.getcolors(2**24)}


def test_a_sheet_keeps_pixels_sharp_and_tells_context_from_forecast():
    frames = np.zeros((3, 8, 8, 3), "uint8")
    frames[:, 2, 3] = (1, 254, 3)

    image = sheets.sheet(
        [sheets.Strip("clip", {"truth": frames, "sample": frames})], context=1, caption="", palette=Palette()
    )

    green = np.asarray(image).astype(int) @ (-1, 1, -1)
    assert np.sum(green > 100) == np.sum(green == 250) == 5 * 12**2
    assert {ImageColor.getrgb(sheets.CONTEXT), ImageColor.getrgb(sheets.FORECAST)} <= colours(image)


def test_a_field_is_coloured_by_value_with_its_gaps_marked():
    pixels = Palette("field", 250, 310).colour(np.float32([[[250], [310], [np.nan]]]))

    assert pixels[0, :2].tolist() == [[68, 1, 84], [253, 231, 37]]
    assert tuple(pixels[0, 2]) in GAP


def test_flow_is_coloured_by_direction_and_speed():
    pixels = Palette("flow", 0, 2).colour(np.float32([[[2, 0], [-2, 0], [0, 0]]]))

    assert pixels[0].tolist() == [[255, 0, 0], [0, 255, 255], [255, 255, 255]]


@pytest.mark.parametrize(("count", "dimensions"), [(1, 1), (3, 2), (1, 11)])
def test_series_plots_fit_any_number_of_panels_and_dimensions(tmp_path, count, dimensions):
    one = Series(
        "$\\bad{", noise(4, dimensions), {"real": noise(1, 5, dimensions), "predicted": noise(3, 5, dimensions)}
    )

    image = plot_series([one] * count, caption="$x")
    sheets.save_image(image, tmp_path / "new" / "plot.png")

    assert {ImageColor.getrgb(sheets.CONTEXT), ImageColor.getrgb(sheets.FORECAST)} <= colours(image)
    assert (tmp_path / "new" / "plot.png").exists()

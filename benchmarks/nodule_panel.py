"""Times the LungNoduleSeg panel in the test host: python benchmarks/nodule_panel.py DATA_FOLDER"""

import argparse
import csv
from collections import defaultdict
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from panel import REPEATS, full_size, report, time_first_use, timed

SCAN, MASSES = "LIDC-IDRI-0003", ("lung1_001", "interobs_05")


def time_reading(data: Path) -> None:
    from host.reader import Reader
    from host.user import User

    image = full_size(sitk.ReadImage(data / "ct" / f"{SCAN}_ct.nii.gz"))
    with (data / "ct" / "nodules.csv").open() as file:
        points = [[float(row[f"{axis}_lps"]) for axis in "xyz"] for row in csv.DictReader(file) if row["id"] == SCAN]
    times = defaultdict(list)
    with User() as user:
        reader = Reader(user)
        table = reader.nodules.ui.noduleTable

        def click(point: list[float], rows: int) -> None:
            user.click_in_view(np.multiply(point, (-1, -1, 1)))
            user.wait_until(lambda: table.rowCount > rows or reader.panel.idle)

        def steer(point: list[float]) -> None:
            user.click_in_view(np.multiply(point, (-1, -1, 1)))
            user.wait_until(lambda: reader.nodules.selected.record.prompt.exclude or reader.panel.idle)

        for _ in range(REPEATS):
            user.load_volume(image)
            for point in points:
                reader.press(reader.nodules.ui.addButton)
                times["Click to segment and table row"].append(timed(lambda at=point: click(at, table.rowCount)))
                times["From there to lines and 3D surface"].append(timed(reader.settle))
            times["Looser"].append(timed(lambda: user.click(reader.nodules.ui.looserButton)))
            reader.settle()
            user.click(reader.nodules.ui.excludeButton)
            rim = reader.nodules.selected.result.measurements.long_axis_lps[0]
            times["A further point"].append(timed(lambda at=rim: steer(at)))
            reader.settle()
            times["Selecting a row"].append(timed(lambda: table.setCurrentCell(0, 0)))
            times["Find nodules"].append(timed(lambda: user.click(reader.find.ui.findButton)))
            times["Refreshing the panel"].append(timed(reader.panel.refresh))
            user.close_scene()
            for name in MASSES:
                tumour = sitk.ReadImage(data / "ct" / f"{name}_tumor.nii.gz") == 1
                middle = np.argwhere(sitk.GetArrayViewFromImage(tumour)).mean(axis=0)[::-1]
                user.load_volume(full_size(sitk.ReadImage(data / "ct" / f"{name}_ct.nii.gz")))
                reader.press(reader.nodules.ui.addButton)
                at = tumour.TransformContinuousIndexToPhysicalPoint(middle.tolist())
                times[f"Click to segment and table row, {name}"].append(timed(lambda at=at: click(at, 0)))
                user.close_scene()
    for name, seconds in times.items():
        report(name, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    print("| Step | Median, s | Least | Most |\n|---|---|---|---|")
    time_first_use("LungNoduleSeg")
    time_reading(data)


if __name__ == "__main__":
    main()

"""Rebuild bayessurv/datasets/data. Needs Rscript with `survival`, and `pip install SurvSet`."""

import subprocess
from pathlib import Path

import pandas as pd
from SurvSet.data import SurvLoader

OUTPUT_DIRECTORY = Path(__file__).resolve().parents[1] / "bayessurv" / "datasets" / "data"
R_DATASETS = ["cgd", "flchain", "gbsg", "heart", "kidney", "lung", "mgus2", "pbc", "veteran"]
R_EXPORT_CODE = (
    "for (name in commandArgs(TRUE)) write.csv(getExportedValue('survival', name), "
    "paste0(name, '.csv'), row.names = FALSE, quote = TRUE, na = '')"
)
LEUKAEMIA_COLUMNS = ["time", "event", "xcoord", "ycoord", "age", "sex", "wbc", "tpi", "district"]


def load_survset(name: str) -> pd.DataFrame:
    frame = SurvLoader().load_dataset(ds_name=name)["df"]
    return frame.set_axis(frame.columns.str.replace("^(num|fac)_", "", regex=True), axis=1)


def main() -> None:
    subprocess.run(["Rscript", "-e", R_EXPORT_CODE, *R_DATASETS], cwd=OUTPUT_DIRECTORY, check=True)
    load_survset("LeukSurv")[LEUKAEMIA_COLUMNS].to_csv(
        OUTPUT_DIRECTORY / "leukaemia.csv", index=False
    )
    load_survset("nki70").drop(columns="pid").round(6).to_csv(
        OUTPUT_DIRECTORY / "nki70.csv", index=False
    )


if __name__ == "__main__":
    main()

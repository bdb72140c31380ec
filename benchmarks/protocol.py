"""The folds and the scores that every measure of quality uses."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

TEST_FOLDS = (0, 1, 2)


def data_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="a folder of CSV files, the target last")
    parser.add_argument("--only", nargs="*", help="the tables to use, by name")
    return parser


def read_table(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, keep_default_na=False, na_values=[""])


def tables(folder: Path, only: list[str] | None = None) -> Iterator[tuple[str, pd.DataFrame]]:
    for path in sorted(folder.glob("*.csv")):
        if not only or path.stem in only:
            yield path.stem, read_table(path)


def folds(table: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Training and test rows: three of five folds are each the test set once."""
    fold = np.random.default_rng(0).permutation(len(table)) % 5
    for test in TEST_FOLDS:
        yield table[fold != test], table[fold == test]


def auc(truth: pd.Series, classes: np.ndarray, probabilities: np.ndarray) -> float:
    """The mean of one class against the rest, over the classes that the test rows have."""
    cases = [
        (truth.to_numpy() == label, column) for label, column in zip(classes, probabilities.T, strict=True)
    ]
    return float(np.mean([roc_auc_score(own, column) for own, column in cases if 0 < own.sum() < len(own)]))

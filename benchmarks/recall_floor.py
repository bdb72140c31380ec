"""The specificity that a guaranteed recall of 90% leaves, on the rows that each fit held out."""

import warnings

import numpy as np
from protocol import data_parser, tables

import rulebound as rb

if __name__ == "__main__":
    parser = data_parser(__doc__)
    parser.add_argument(
        "--seeds", type=int, default=50, help="a table of over 10,000 rows gets a tenth of them"
    )
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", rb.RuleboundWarning)
    for name, table in tables(arguments.data, arguments.only or ["pima_diabetes", "adult"]):
        target, figures = table.columns[-1], []
        rarest = table[target].value_counts().idxmin()
        for seed in range(max(1, arguments.seeds // (10 if len(table) > 10_000 else 1))):
            model = rb.learn(table, target, positive=rarest, min_recall=0.9, random_state=seed)
            held = table.iloc[model.holdout_rows]
            flagged, cases = model.predict(held) == rarest, (held[target] == rarest).to_numpy()
            figures.append([1 - flagged[~cases].mean(), flagged[cases].mean(), flagged.all()])
        specificity, recall, nobody = np.mean(figures, axis=0)
        print(
            f"{name}, {len(figures)} seeds: specificity {specificity:.3f}, "
            f"recall of {rarest!r} {recall:.3f}, nobody cleared in {nobody:.0%}"
        )

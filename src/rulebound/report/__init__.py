"""Results as pages and plots. Matplotlib is imported only when something is drawn."""

from rulebound.report.posterior_plots import plot_inclusion, plot_thresholds
from rulebound.report.theory_plots import plot_diagnosis, plot_simulation

__all__ = ["plot_diagnosis", "plot_inclusion", "plot_simulation", "plot_thresholds"]

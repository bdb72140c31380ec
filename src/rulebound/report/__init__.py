"""Results as pages and plots. Matplotlib is imported only when something is drawn."""

from rulebound.report.theory_plots import plot_diagnosis, plot_simulation

__all__ = ["plot_diagnosis", "plot_simulation"]

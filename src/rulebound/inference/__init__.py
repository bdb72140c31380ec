"""The posterior over decision lists: summed exactly where that is possible, and otherwise sampled."""

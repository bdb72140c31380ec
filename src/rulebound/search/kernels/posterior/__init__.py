"""The kernels that sample the posterior. Neither `learn` nor `predict` loads them."""

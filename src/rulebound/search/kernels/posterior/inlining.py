"""The decorator for the chains' inner functions."""

import numba

# A move takes well under a microsecond, of which handing tuples of arrays from call to call would be most.
inlined = numba.njit(
    error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False, forceinline=True
)

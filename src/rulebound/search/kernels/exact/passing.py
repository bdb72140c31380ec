"""Passing named tuples of arrays between kernels by address.

Numba passes a tuple as all the fields of all its arrays, and that takes longer to compile than the
kernels themselves.
"""

from collections.abc import Callable
from typing import Any

import numba
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model


def twin_of(interpreted: Callable[..., Any]) -> Callable[[Any], Any]:
    """Define an intrinsic, with the function that stands in for it when the JIT is disabled."""
    return lambda definition: interpreted if numba.config.DISABLE_JIT else intrinsic(definition)


class _Address(types.Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"Address({target})")

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return self.target.instance_class.__name__, ()


@register_model(_Address)
class _AddressModel(models.PrimitiveModel):
    def __init__(self, manager: Any, address: _Address) -> None:
        super().__init__(manager, address, manager.lookup(address.target).get_value_type().as_pointer())


@infer_getattr
class _Fields(AttributeTemplate):
    key = _Address

    def generic_resolve(self, address: _Address, name: str) -> Any:
        return address.target[address.target.fields.index(name)]


@lower_getattr_generic(_Address)
def _read_field(_context: Any, builder: Any, address: _Address, pointer: Any, name: str) -> Any:
    return builder.load(cgutils.gep_inbounds(builder, pointer, 0, address.target.fields.index(name)))


@twin_of(lambda fields: fields)
def by_address(_typing: Any, fields: Any) -> Any:
    """Something with the tuple's attributes, valid until the calling kernel returns."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once_value(builder, arguments[0])

    return _Address(fields)(fields), generate

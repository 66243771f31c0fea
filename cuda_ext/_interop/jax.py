"""JAX, whose arrays are immutable, though their DLPack capsules do not say so."""

from cuda_ext._interop import is_from


def owns(obj: object) -> bool:
    return is_from("jax", obj) or is_from("jaxlib", obj)

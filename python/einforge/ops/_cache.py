"""Caches of keys and values."""

from collections.abc import Sequence
from typing import Any, final

from einforge import _native
from einforge._arrays import to_callers_type
from einforge._options import to_text
from einforge.ops._call import dtype_name
from einforge.ops._layout import to_integers


class _Cache:
    def __init__(self, sizes: Sequence[int], dtype: Any, backend: str, is_paged: bool) -> None:
        self._dtype = to_text(dtype_name(dtype), "dtype")
        settings = self._dtype, to_text(backend, "backend"), is_paged
        self._cache = _native.call("kv_cache", *to_integers(sizes, "KV cache"), *settings)

    def _method(self, name: str, *numbers: int) -> Any:
        return _native.call("kv_cache_method", self._cache, name, *to_integers(numbers, name))

    def layer(self, number: int) -> dict[str, Any]:
        """Its storage, as keywords for `flash_attn_with_kvcache` or `append_kv_cache`."""
        storage = _named(self._method("layer", number))
        return storage | ({"cache_dtype": self._dtype} if self._dtype == "float8_e5m2" else {})

    def add(self) -> int:
        """Start an empty sequence, and give its number."""
        return int(self._method("add"))

    def fork(self, sequence: int, length: int | None = None) -> int:
        """Start a sequence with another's tokens, or the first of them. A write makes the copy."""
        kept = self.length(sequence) if length is None else length
        return int(self._method("fork", sequence, kept))

    def reserve(self, sequences: Sequence[int], tokens: int = 1) -> dict[str, Any]:
        """Make each sequence longer by `tokens`, which must then be appended in every layer.

        Returns:
            `cache_seqlens` and `block_table`, as keywords for the operators that append.

        Raises:
            Error: If the cache is full. Nothing has changed.
        """
        numbers = to_integers(sequences, "sequences"), *to_integers([tokens], "tokens")
        return _named(_native.call("kv_cache_method", self._cache, "reserve", *numbers))

    def length(self, sequence: int) -> int:
        return int(self._method("length", sequence))

    def truncate(self, sequence: int, length: int) -> None:
        """Forget all but the first `length` tokens."""
        self._method("truncate", sequence, length)

    def release(self, sequence: int) -> None:
        """End a sequence, and free what only it uses."""
        self._method("release", sequence)


def _named(pairs: Any) -> dict[str, Any]:
    return {str(name): to_callers_type(tensor, ()) for name, tensor in pairs}


@final
class PagedKVCache(_Cache):
    """The keys and values of any number of sequences, in `pages` of `page_size` tokens.

    `dtype` is a float type; or `"int8"`, `"float8_e4m3fn"` or `"float8_e5m2"`, with a scale for
    each token's head.
    """

    __module__ = "einforge.ops"

    def __init__(
        self,
        layers: int,
        heads: int,
        head_dim: int,
        pages: int,
        page_size: int = 16,
        *,
        dtype: Any = "float32",
        backend: str = "cpu",
    ) -> None:
        super().__init__((layers, heads, head_dim, pages, page_size), dtype, backend, True)

    @property
    def free_pages(self) -> int:
        return int(self._method("free_pages"))


@final
class ContiguousKVCache(_Cache):
    """As `PagedKVCache`, for up to `batch` sequences that each lie in one run of `capacity`."""

    __module__ = "einforge.ops"

    def __init__(
        self,
        layers: int,
        heads: int,
        head_dim: int,
        batch: int,
        capacity: int,
        *,
        dtype: Any = "float32",
        backend: str = "cpu",
    ) -> None:
        super().__init__((layers, heads, head_dim, batch, capacity), dtype, backend, False)

"""Sliding windows, seen from the output that sums one and from an input that lies in several."""

from collections.abc import Sequence
from typing import NamedTuple

from torch.utils._sympy.functions import FloorDiv

from einforge.torch._lowering.indexing import Dim, Index, flat, position, whole
from einforge.torch._lowering.program import Statement
from einforge.torch._lowering.sizes import Size, Sizes, Unsupported, spell


class Window(NamedTuple):
    """Along one dimension. Tap k of window o lies at o * stride + k * dilation - padding."""

    taps: int
    stride: int
    padding: int
    dilation: int
    length: Size  # Of what the windows slide over.
    count: Size  # Of windows.

    def place(self, window: Index, tap: Index) -> tuple[Index, list[str]]:
        """Where a tap lies, and what must hold for it not to be padding."""
        text = f"{_times(flat(window), self.stride)} + {_times(flat(tap), self.dilation)}"
        index = position(text + (f" - {self.padding}" if self.padding else ""), self.length)
        last = (self.count - 1) * self.stride + (self.taps - 1) * self.dilation - self.padding
        conditions = [f"0 <= {flat(index)}"] if self.padding else []
        if not isinstance(slack := self.length - last, int) or slack <= 0:
            conditions.append(f"{flat(index)} < {spell(self.length)}")
        return index, conditions

    @property
    def phases(self) -> int:
        """Places that are this far apart meet the same taps."""
        return self.stride if self.dilation == 1 else 1

    def places_by_phase(self, sizes: Sizes) -> Dim:
        """All places, and maybe a few more."""
        if self.phases == 1:
            return whole(self.length)
        rounds = sizes.derive(lambda n: FloorDiv(n + self.phases - 1, self.phases), self.length)
        return (*whole(rounds), *whole(self.phases))

    def cover(self, statement: Statement, place: Index) -> "Cover":
        """Reduces over the windows that hold `place`, one of places_by_phase()."""
        phases, on_tap, on_window = self.phases, [], []
        turn = flat(statement.over(whole(-(-self.taps // phases))))
        if phases > 1:
            phase = f"({place[-1].text} + {self.padding})"
            tap = position(f"{phase} % {phases} + {turn} * {phases}", self.taps)
            window = position(f"{flat(place[:-1])} + {phase} // {phases} - {turn}", self.count)
            on_tap = [f"{flat(tap)} < {self.taps}"] if self.taps % phases else []
        else:
            tap = position(turn, self.taps)
            reach = f"({flat(place)} + {self.padding} - {_times(turn, self.dilation)})"
            window = position(
                reach if self.stride == 1 else f"{reach} // {self.stride}", self.count
            )
            if self.stride > 1:
                on_window = [f"0 <= {reach}", f"{reach} % {self.stride} == 0"]
        on_window.append(f"0 <= {flat(window)} < {spell(self.count)}")
        return Cover(window, tap, [*on_tap, *on_window], on_tap)


class Cover(NamedTuple):
    window: Index
    tap: Index
    exists: list[str]
    tap_exists: list[str]


def _times(text: str, factor: int) -> str:
    return text if factor == 1 else f"{text} * {factor}"


def windows_of(
    lengths: Sequence[Size], counts: Sequence[Size], *settings: Sequence[Size]
) -> list[Window]:
    """`settings` are the taps, strides, paddings and dilations; one number serves all."""
    if not all(isinstance(number, int) for setting in settings for number in setting):
        raise Unsupported("its window has a symbolic size")
    return [
        Window._make([*(setting[d % len(setting)] for setting in settings), length, count])
        for d, (length, count) in enumerate(zip(lengths, counts, strict=True))
    ]


def slide(
    windows: Sequence[Window], outputs: Sequence[Index], taps: Sequence[Index]
) -> tuple[list[Index], list[str]]:
    found = [w.place(output, tap) for w, output, tap in zip(windows, outputs, taps, strict=True)]
    return [index for index, _ in found], [each for _, conditions in found for each in conditions]

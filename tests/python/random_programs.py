"""Seeded random programs, each with its data and a bound on how far two correct results may differ.

The data are small whole numbers, so most results are exact in any order and must match bit for
bit. Every expression carries a bound on its size and on its rounding error. Steps that jump, such
as comparisons and argmax, are applied only to exact ones.
"""

import math
import random
from dataclasses import dataclass, field, replace

import numpy as np

SIZES = [1, 2, 3, 4, 5, 7, 8, 15, 16, 17, 24, 31, 33, 48, 64, 65, 97, 128, 131, 256, 301, 1030]
MOST_POINTS = 300_000
DIGITS = {"bfloat16": 8, "float16": 11, "float32": 24, "float64": 53}
INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "int32", "uint32", "int64"]


@dataclass(frozen=True)
class Value:
    text: str
    dtype: str
    bound: float  # of its finite values
    error: float = 0
    grain: float = 1  # with no error, every value is a multiple of this
    infinite: bool = False

    @property
    def is_float(self):
        return self.dtype in DIGITS

    def rounded(self, ulps=1):
        """After an operation in its dtype."""
        if not self.is_float:
            limits = np.iinfo(self.dtype)
            wraps = self.bound > limits.max or limits.min == 0
            return replace(self, bound=float(limits.max) + 1) if wraps else self
        if not self.error and self.bound / self.grain < 2 ** DIGITS[self.dtype]:
            return self
        return self.inexact(ulps)

    def inexact(self, ulps):
        ulps = ulps if DIGITS[self.dtype] > 11 else 1
        return replace(
            self, error=self.error + ulps * max(self.bound, 1) * 2.0 ** (1 - DIGITS[self.dtype])
        )

    def cast(self, dtype):
        if dtype == self.dtype:
            return self
        if dtype in DIGITS and not self.is_float and self.bound > 256:
            return Value(f"({self.text} % 9)", self.dtype, 8).cast(dtype)
        if self.is_float and dtype not in DIGITS:
            bound = 2.0**64 if self.infinite else self.bound
            return Value(f"{self.text}.cast(`{dtype}`)", dtype, bound).rounded()
        return replace(self, text=f"{self.text}.cast(`{dtype}`)", dtype=dtype).rounded()

    def summed(self, count):
        wide = "float32" if self.dtype.endswith("float16") else self.dtype
        total = replace(self, dtype=wide, bound=self.bound * count, error=self.error * count)
        return replace(total.rounded(8), dtype=self.dtype).rounded()


@dataclass
class Program:
    statements: list[str] = field(default_factory=list)
    declared: dict[str, str] = field(default_factory=dict)
    inputs: dict[str, np.ndarray] = field(default_factory=dict)
    constants: dict[str, np.ndarray] = field(default_factory=dict)
    tolerances: dict[str, float] = field(default_factory=dict)  # of the outputs, and absolute

    @property
    def text(self):
        return "\n".join(self.statements)

    def __str__(self):
        constants = {name: f"{c.dtype}{list(c.shape)}" for name, c in self.constants.items()}
        shapes = {name: given.shape for name, given in self.inputs.items()}
        return (
            f"{self.text}\ninputs {self.declared}\nshapes {shapes}\nconstants {constants}\n"
            f"outputs {list(self.tolerances)}"
        )


class Generator:
    """Axes A to D have one extent each throughout a program, and K is a short window."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.program = Program()
        self.tensors = []  # (axes, a Value whose text is the name)
        self.results = []
        self.names = 0
        self.usual_dtype = self.pick(*["float32"] * 7, "float64", "float16", "int32", "int8")
        self.specials = self.pick(*[[]] * 6, [np.nan], [-np.inf], [np.nan, np.inf, -np.inf])
        self.sizes = {"K": self.pick(1, 2, 3, 3, 5)}
        room = MOST_POINTS
        for axis in self.random.sample("ABCD", 4):
            size = self.pick(*[size for size in SIZES if size <= room])
            room //= size
            self.sizes[axis] = 0 if self.chance(0.015) else size
        self.samples = {}
        if self.chance(0.3):
            for axis in self.some("ABCD", 1, 2):
                self.samples[axis] = self.pick(max(self.sizes[axis], 1), self.pick(*SIZES))
                self.new_input([axis], "int8", may_be_constant=False)

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def some(self, axes, least, most=4):
        count = self.random.randint(min(least, len(axes)), min(most, len(axes)))
        chosen = self.random.sample(list(axes), count)
        return sorted(chosen) if self.chance(0.7) else chosen

    def name(self, letter):
        self.names += 1
        return f"{letter}{self.names}"

    def extent(self, axis):
        return f"n{axis}" if axis in self.samples else str(self.sizes[axis])

    def count(self, axes):
        return math.prod(self.sizes[axis] for axis in axes)

    # Tensors.

    def new_input(self, axes, dtype, lo=-3, hi=3, may_be_constant=True):
        name = self.name("x")
        lo = max(lo, 0) if dtype.startswith("u") else lo
        shape = [self.sizes[axis] for axis in axes]
        data = np.array(self.numbers.integers(lo, hi + 1, shape), dtype)
        specials = self.specials if dtype in DIGITS and data.size and self.chance(0.5) else []
        for special in specials:
            data.flat[self.random.randrange(data.size)] = special
        if may_be_constant and self.chance(0.2) and not set(axes) & set(self.samples):
            self.program.constants[name] = data
        else:
            dims = [
                f"n{a}:{self.samples[a]}" if a in self.samples else self.extent(a) for a in axes
            ]
            self.program.declared[name] = f"{dtype}[{', '.join(dims)}]"
            self.program.inputs[name] = data
        return Value(name, dtype, max(-lo, hi), infinite=bool(np.isinf(specials).any()))

    def tensor(self, axes):
        """An earlier tensor over some of `axes`, or a new input."""
        fitting = [entry for entry in self.tensors if set(entry[0]) <= set(axes)]
        if fitting and self.chance(0.65):
            return self.pick(*fitting[-3:])
        own = self.some(axes, self.pick(0, 1, 2, 3, 4))
        dtype = self.usual_dtype
        if self.chance(0.15):
            dtype = self.pick("float16", "float32", "float64", *INTEGERS)
        self.tensors.append((own, self.new_input(own, dtype)))
        return self.tensors[-1]

    @staticmethod
    def at(tensor, subscripts):
        return replace(tensor, text=f"{tensor.text}[{', '.join(subscripts)}]")

    def position(self, axis, axes):
        """A subscript into the extent of `axis`, and the conditions under which it is in range."""
        extent, other = self.extent(axis), self.pick(*axes)
        kind = self.pick(
            "reversed", "halved", "shifted", "window", "wrapped", "clamped", "gathered"
        )
        if kind == "reversed":
            return f"{extent} - 1 - {axis}", []
        if kind == "halved":
            return f"{axis} // {self.pick(2, 3, 16)}", []
        if kind == "wrapped":
            return f"({other} * {self.pick(1, 3, -1)} + 1) % {extent}", []
        if kind == "clamped":
            return f"min(max({axis} + {self.pick(-2, 1)}, 0), {extent} - 1)", []
        if kind == "gathered":
            own, slack = self.some(axes, 1, 2), self.pick(0, 2)
            last = max(self.sizes[axis] - 1, 0)
            ids = self.new_input(own, self.pick("int32", "int64"), -slack, last + slack)
            index = self.at(ids, own).text
            return index, [f"0 <= {index} < {extent}"] if slack else []
        index = f"{axis} + {self.pick(-17, -1, 1, 2)}"
        if kind == "window":
            index = f"{axis} * {self.pick(1, 1, 2, 3)} + {other} - {self.pick(0, 1, 2)}"
        return index, [f"{index} >= 0", f"{index} < {extent}"]

    def load(self, axes, moved=0.12):
        own, tensor = self.tensor(axes)
        subscripts, conditions = [], []
        for axis in own:
            index, needed = self.position(axis, axes) if self.chance(moved) else (axis, [])
            subscripts.append(index)
            conditions += needed
        value = self.at(tensor, subscripts)
        if conditions:
            text = f"{value.text}.when([{', '.join(conditions)}], {self.pick(0, 0, 1)})"
            value = replace(value, text=text, bound=max(value.bound, 1))
        return value

    # Expressions.

    def tame(self, value):
        """Small enough that one more product and sum stay in range, and errors stay telling."""
        if value.dtype.endswith("float16") and value.bound > 16:
            value = value.cast("float32")
        if value.is_float and value.bound > 2048:
            scale = 2.0 ** -math.ceil(math.log2(value.bound / 2048))
            scaled = {name: getattr(value, name) * scale for name in ("bound", "error", "grain")}
            return replace(value, text=f"({value.text} * {scale})", **scaled)
        return value

    def alike(self, *values):
        values = [self.tame(value) for value in values]
        floats = {value.dtype for value in values if value.is_float}
        dtype = max(floats, key=DIGITS.get) if floats else values[0].dtype
        if dtype.endswith("float16") and len({value.dtype for value in values}) > 1:
            dtype = "float32"
        return [value.cast(dtype) for value in values]

    def combine(self, operator, a, b):
        a, b = self.alike(a, b)
        infinite = a.infinite or b.infinite
        # A product with infinity depends on the order of a contraction.
        operator = "+" if operator == "*" and infinite else operator
        text, grain = f"({a.text} {operator} {b.text})", min(a.grain, b.grain)
        if operator == "*":
            error = a.error * b.bound + b.error * a.bound + a.error * b.error
            return Value(text, a.dtype, a.bound * b.bound, error, a.grain * b.grain).rounded()
        if operator in "+-":
            return Value(
                text, a.dtype, a.bound + b.bound, a.error + b.error, grain, infinite
            ).rounded()
        text = operator.format(a.text, b.text)
        return Value(text, a.dtype, max(a.bound, b.bound), max(a.error, b.error), grain, infinite)

    def exact(self, axes, depth):
        while (value := self.expression(axes, depth)).error:
            depth = max(depth - 1, 0)
        return value

    def condition(self, axes):
        if self.chance(0.2):
            joint = self.pick("&", "|", "and", "or")
            return f"({self.condition(axes)} {joint} {self.condition(axes)})"
        comparison = self.pick("<", "<=", ">", ">=", "==", "!=")
        if axes and self.chance(0.5):
            left = self.pick("{}", "{} % 3", "{} + 2").format(self.pick(*axes))
            return f"({left} {comparison} {self.pick(*axes, 1, 9)})"
        return f"({self.exact(axes, 1).text} {comparison} {self.pick(0, 1)})"

    def function(self, value):
        if not value.is_float:
            form = self.pick("abs({})", "({} >> 1)", "({} % 5)", "({} / const(3, `{}`))")
            return replace(value, text=form.format(value.text, value.dtype))
        value = self.tame(value)
        if not value.error and self.chance(0.2):
            return value.cast(self.pick(*INTEGERS))
        # (form, bound, slope)
        form, bound, slope = self.pick(
            ("tanh({})", 1, 1),
            ("erf({})", 1, 1.2),
            ("sigmoid({})", 1, 1),
            ("atan({})", 2, 1),
            ("exp(-abs({}))", 1, 1),
            ("sin({})", 1, 1),
            ("log(abs({}) + 1)", math.log(value.bound + 1), 1),
            ("rsqrt(abs({}) + 1)", 1, 1),
            ("({} / 3)", value.bound / 3, 1),
        )
        result = replace(
            value, text=form.format(value.text), bound=bound, error=value.error * slope
        )
        return result.inexact(8)

    def expression(self, axes, depth):
        if depth <= 0 or self.chance(0.15):
            if axes and self.chance(0.06):
                axis = self.pick(*axes)
                return Value(axis, "int32", self.sizes[axis])
            return self.load(axes)
        a = self.expression(axes, depth - 1)
        kind = self.random.random()
        if kind < 0.15:
            return self.function(a)
        if kind < 0.2:
            a = self.tame(a)
            return a.cast(self.pick("float32", "float64", "bfloat16")).cast("float32")
        b = Value("const(2)", "int32", 2) if self.chance(0.15) else self.expression(axes, depth - 1)
        if kind < 0.35:
            return self.combine(f"({{}} if {self.condition(axes)} else {{}})", a, b)
        return self.combine(self.pick("+", "+", "-", "*", "*", "max({}, {})", "min({}, {})"), a, b)

    # Statements.

    def where(self, axes, ranges=()):
        entries = [f"{axis} in {self.extent(axis)}" for axis in axes] + list(ranges)
        return f" where {', '.join(entries)}" if entries else ""

    def define(self, kept, operator, text, result, reduced=(), ranges=()):
        tensor = replace(result, text=self.name("t"))
        where = self.where([*kept, *reduced], ranges)
        self.program.statements.append(f"{self.at(tensor, kept).text} {operator} {text}{where}")
        self.tensors.append((kept, tensor))
        self.results.append(tensor)
        return self.at(tensor, kept)

    def split_axes(self, most_reduced=2):
        """Usually the axes of the latest result, so that statements form chains."""
        axes = self.some("ABCD", 1)
        if self.results and self.chance(0.7):
            axes = sorted({*self.tensors[-1][0], self.pick(*"ABCD")} - {"K"})
        reduced = self.some(axes, 1, most_reduced)
        return self.some([axis for axis in axes if axis not in reduced], 4), reduced

    def summand(self, value):
        value = self.tame(value)
        if not value.is_float and np.dtype(value.dtype).itemsize < 4:
            return value.cast("int32")
        return value

    def total(self, kept, term, reduced, ranges=(), count=None):
        count = self.count(reduced) if count is None else count
        term = self.summand(term)
        if term.dtype == "float16" and term.bound * count > 60000:
            term = term.cast("float32")
        return self.define(kept, "+=!", term.text, term.summed(count), reduced, ranges)

    def add_map(self):
        kept, others = self.split_axes()
        axes = self.some(kept + others, 4)
        value = self.expression(axes, self.pick(0, 1, 2, 3))
        self.define(axes, "=", value.text, value)

    def add_reduction(self):
        operator = self.pick("+", "+", "+", ">", "<", "*", "&", "|", "argmax", "argmin", "fdim")
        kept, reduced = self.split_axes(1 if operator.startswith("arg") else 3)
        axes, depth = kept + reduced, self.pick(0, 1, 2)
        if operator == "+":
            self.total(kept, self.expression(axes, depth), reduced)
            return
        if operator in "<>":
            term = self.expression(axes, depth)
            result = term if term.is_float else replace(term, bound=2.0**64)
            result = replace(
                result, infinite=term.is_float and (term.infinite or not self.count(reduced))
            )
        elif operator in "&|":
            term = result = Value(self.condition(axes), "int8", 1)
        elif operator.startswith("arg"):
            term, result = self.exact(axes, depth), Value("", "int32", 2.0**31)
        else:
            dtype = self.pick("float32", "int32") if operator == "*" else "float32"
            term = Value(f"(-1 if {self.condition(axes)} else 1)", "int32", 1).cast(dtype)
            result = term.summed(self.count(reduced) + 1)
        self.define(kept, f"{operator}=!", term.text, result, reduced)

    def add_contraction(self):
        kept, reduced = self.split_axes()
        term = None
        for _ in range(self.pick(2, 2, 2, 3)):
            axes = sorted(self.some(kept, max(len(kept) - 1, 0)) + reduced)
            factor = self.summand(
                self.load(axes, 0.04) if self.chance(0.8) else self.expression(axes, 1)
            )
            term = factor if term is None else self.combine("*", term, factor)
        self.total(kept, term, reduced)

    def add_convolution(self):
        slid, channel, feature, batch = self.random.sample("ABCD", 4)
        own, image = self.tensor([slid, channel, batch])
        stride = self.pick(1, 1, 2)
        index = f"{slid} * {stride} + K - {self.pick(0, 1, 2)}"
        patch = self.summand(self.at(image, [index if axis == slid else axis for axis in own]))
        patch = replace(
            patch, text=f"{patch.text}.when([{index} >= 0, {index} < {self.extent(slid)}], 0)"
        )
        if self.chance(0.25):
            self.define(self.some([slid, channel, batch], 4), ">=!", patch.text, patch, ["K"])
            return
        taps = self.some([feature, channel, "K"], 3)
        weights = self.at(self.new_input(taps, self.usual_dtype), taps)
        kept = self.some([slid, feature, batch], 4)
        term = self.combine("*", patch, weights)
        if term.is_float and (self.sizes["K"], stride) == (3, 1):
            term = term.inexact(8)  # Winograd's method rounds, even on whole numbers.
        self.total(kept, term, [channel, "K"])

    def add_softmax(self):
        kept, reduced = self.split_axes(1)
        axes = kept + reduced
        score = self.tame(self.expression(axes, self.pick(0, 0, 1))).cast("float32")
        if kept and self.chance(0.3):
            mask = f"{reduced[0]} {self.pick('<=', '>=')} {self.pick(*kept)}"
            score = replace(score, text=f"{score.text}.when({mask}, float(`-inf`))", infinite=True)
        if score.error > 1e-4:
            return
        # Parts of the chain may be outputs, but only its end has bounds to build on.
        known = list(self.tensors)
        peak = replace(score, infinite=score.infinite or not self.count(reduced))
        top = self.define(kept, ">=!", score.text, peak, reduced)
        error, count = 1e-5 + 8 * score.error, self.count(reduced)
        power = f"exp(({score.text} - {top.text}) * {self.pick(1.0, 0.125)})"
        weight = self.define(self.some(axes, 4), "=", power, Value("", "float32", 1, error))
        norm = self.define(
            kept, "+=!", weight.text, Value("", "float32", count, count * error), reduced
        )
        self.tensors = known
        if self.chance(0.4):
            self.define(axes, "=", f"{weight.text} / {norm.text}", Value("", "float32", 1, error))
            return
        extra = self.some([axis for axis in "ABCD" if axis not in axes], 1, 1)
        own = self.some(kept, 0, 1) + reduced + extra
        specials, self.specials = self.specials, []
        values = self.at(self.new_input(own, self.pick("float32", "int8")), own).cast("float32")
        self.specials = specials
        term, result = f"{weight.text} * {values.text}", Value("", "float32", 3, 6 * error)
        if self.chance(0.5):
            self.define(kept + extra, "+=!", f"{term} / {norm.text}", result, reduced)
            return
        sums = Value("", "float32", 3 * count, 3 * count * error)
        mixed = self.define(kept + extra, "+=!", term, sums, reduced)
        self.define(kept + extra, "=", f"{mixed.text} / {norm.text}", result)

    def add_scan(self):
        kept, reduced = self.split_axes(1)
        axes = self.some(kept + reduced, 4)
        # A scan is a stage of its own, which an empty axis that it does not use cannot excuse from
        # reading outside an empty tensor.
        term = self.summand(self.expression(axes, 1) if self.count(axes) else self.load(axes, 0))
        term = term.cast("float32") if term.dtype == "float16" else term
        count = self.count(reduced)
        sums = replace(term.summed(count), text=f"cumsum({term.text}, {reduced[0]})")
        if self.chance(0.4):
            sums = self.combine("+", sums, self.load(axes))
        self.define(axes, "=", sums.text, sums)

    def add_ragged_sum(self):
        row, inner, *others = self.random.sample("ABCD", self.pick(2, 3, 4))
        kept, extent = self.some([row, *others], 4), self.extent(inner)
        first, last = (
            self.at(
                self.new_input([row], self.pick("int32", "int64"), 0, self.sizes[inner]), [row]
            ).text
            for _ in range(2)
        )
        ends = self.pick(
            f"0, min({row} + 1, {extent})",
            f"{row}, {extent}",
            f"max({row} - 5, 0), min({row} + 3, {extent})",
            f"0, {last}",
            f"{first}, {last}",
        )
        term = self.combine("*", self.load([row, inner]), self.load([inner, *others]))
        self.total(kept, term, [], [f"{inner} in range({ends})"], self.sizes[inner])

    def add_scatter(self):
        own = self.some("ABCD", 1, 2)
        axes = sorted({*own, *self.some("ABCD", 0, 1)})
        subscripts = []
        for axis in own:
            index, conditions = self.position(axis, axes) if self.chance(0.7) else (axis, [])
            subscripts.append(f"({index}) % {self.extent(axis)}" if conditions else index)
        operator, value = (
            self.pick("=.", "+=.", "+=.", ">=.", "<=."),
            self.summand(self.exact(axes, 1)),
        )
        value = value.cast("float32") if value.dtype == "float16" else value
        target = self.new_input(own, value.dtype, may_be_constant=False)
        result = replace(value, text=target.text, bound=value.bound + 3, grain=min(value.grain, 1))
        result = replace(
            result.summed(self.count(axes) + 1), infinite=value.infinite or target.infinite
        )
        left = self.at(target, subscripts).text
        self.program.statements.append(f"{left} {operator} {value.text}{self.where(axes)}")
        self.tensors.append((own, result))
        self.results.append(result)

    def generate(self):
        steps = [self.add_map, self.add_reduction, self.add_contraction] * 3
        steps += [self.add_convolution, self.add_softmax] * 2
        steps += [self.add_scan, self.add_ragged_sum, self.add_scatter]
        for _ in range(self.pick(1, 1, 2, 2, 3, 4, 6)):
            self.pick(*steps)()
        if not self.results:
            self.add_map()
        for result in self.results:
            if result is self.results[-1] or self.chance(0.15):
                self.program.tolerances[result.text] = 2 * result.error
        return self.program


def random_program(seed):
    return Generator(seed).generate()

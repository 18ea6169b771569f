"""Seeded nests of loops and branches, against ONNX Runtime. $TARE_PROGRAMS says how many."""

import itertools
import os
import random

import numpy as np
import pytest

from tests.flow.models import normal, save
from tests.models.running import run, run_onnxruntime

MATRIX = "float[8, 8]"
CONSTANTS = {
    "w": normal(0, 8, 8) / 3,
    "zero": np.float32(0),
    "first": np.int64([0]),
    "second": np.int64([1]),
    "half": np.int64([4]),
    "end": np.int64([8]),
    "yes": np.array(True),
} | {f"times{n}": np.int64(n) for n in (1, 2, 3)}


class Program:
    """Every value is an 8x8 matrix, so that any may take any other's place."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.names = (f"v{i}" for i in itertools.count())

    def some(self, count):
        return [next(self.names) for _ in range(count)]

    def pick(self, values):
        return self.random.choice(values[-4:] if self.random.random() < 0.7 else values)

    def block(self, values, depth, results):
        """Its text, and the names of so many results."""
        values, text = list(values), ""
        for _ in range(self.random.randint(1, 5 if depth else 8)):
            kinds = [self.layer] * 3 + [self.branch, self.loop, self.loop, self.scan] * (depth < 2)
            more, made = self.random.choice(kinds if depth == 0 else kinds[:6])(values, depth + 1)
            text += more
            values += made
        names = self.some(results)
        return text + "".join(f" {n} = Identity({self.pick(values)})" for n in names), names

    def layer(self, values, _):
        a, b = self.pick(values), self.pick(values)
        y, p, q = self.some(3)
        axis = self.random.randint(0, 1)
        axes = ("first", "second")[axis]
        forms = [
            f"{y} = Sub({a}, {b})",
            f"{p} = Mul({a}, {b}) {y} = Tanh({p})",
            f"{y} = Transpose({a})",
            f"{y} = MatMul({a}, w)",
            f"{p} = MatMul({a}, {b}) {y} = Softsign({p})",
            f"{y} = Softmax<axis = {axis}>({a})",
            f"{p} = Transpose({a}) {y} = Add({p}, {b})",
            f"{p} = Slice({a}, half, end, {axes}) {q} = Slice({b}, first, half, {axes})"
            f" {y} = Concat<axis = {axis}>({p}, {q})",
        ]
        return " " + self.random.choice(forms), [y]

    def condition(self, values):
        corner, top, truth = self.some(3)
        text = f""" {corner} = Add({self.pick(values)}, x0)
            {top} = ReduceSum<keepdims = 0>({corner})
            {truth} = Greater({top}, zero)"""
        return text, truth

    def branch(self, values, depth):
        text, truth = self.condition(values)
        made = self.some(self.random.randint(1, 2))
        arms = [self.block(values, depth, len(made)) for _ in range(2)]
        then, otherwise = (f"arm () => ({typed(names)}) {{ {body} }}" for body, names in arms)
        arguments = f"<then_branch = {then}, else_branch = {otherwise}>({truth})"
        return f"{text} {', '.join(made)} = If{arguments}", made

    def loop(self, values, depth):
        count = self.random.randint(1, 3)
        carried, made = self.some(count), self.some(count)
        turn, go, on, rows, total = self.some(5)
        body, results = self.block(values + carried, depth, count + 1)
        test, truth = self.condition(results) if self.random.random() < 0.5 else ("", go)
        firsts = ", ".join(self.pick(values) for _ in carried)
        text = f""" {", ".join(made)}, {rows} = Loop<body = turn (int64 {turn}, bool {go},
            {typed(carried)}) => (bool {on}, {typed(results)}) {{
            {body} {test} {on} = Identity({truth})
            }}>(times{self.random.randint(1, 3)}, yes, {firsts})
            {total} = ReduceMax<keepdims = 0>({rows}, first)"""
        return text, [total, *made]

    def scan(self, values, depth):
        state, row, mixed, last, out, rows = self.some(6)
        body, (result,) = self.block([*values, state, mixed], depth, 1)
        text = f""" {last}, {rows} = Scan<num_scan_inputs = 1,
            scan_input_axes = [{self.random.randint(0, 1)}],
            scan_output_axes = [{self.random.randint(0, 1)}],
            scan_output_directions = [{self.random.randint(0, 1)}],
            body = turn ({MATRIX} {state}, float[8] {row})
            => ({MATRIX} {result}_, float[8] {out}) {{
            {mixed} = Add({state}, {row}) {body} {result}_ = Softsign({result})
            {out} = ReduceMax<keepdims = 0>({result}, first)
            }}>({self.pick(values)}, {self.pick(values)})"""
        return text, [last, rows]


def typed(names):
    return ", ".join(f"{MATRIX} {name}" for name in names)


@pytest.mark.parametrize("seed", range(int(os.environ.get("TARE_PROGRAMS", 12))))
def test_a_random_program(tare, target, tmp_path, seed):
    body, results = Program(seed).block(["x0", "x1"], 0, 3)
    text = f"({typed(['x0', 'x1'])}) => ({typed(results)}) {{ {body} }}"
    model = save(tmp_path / "m.onnx", text, **CONSTANTS)
    feed = {"x0": normal(seed, 8, 8), "x1": normal(seed + 1, 8, 8)}
    got = run(tare, model, feed, tmp_path, "--target", target)
    for name, expected in run_onnxruntime(model, feed).items():
        np.testing.assert_allclose(got[name], expected, rtol=1e-3, atol=1e-3)

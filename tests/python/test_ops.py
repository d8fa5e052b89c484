"""Tensors, operators, scopes and the trace. The C suites test the ops: these test each way to pass an argument."""

import json
import operator
import re
import time
import weakref
from typing import Any

import numpy as np
from support import PATIENCE, ROOT, Case, X, gate

import sennet
from sennet import ops


class OnlyDlpack:
    def __init__(self, array: Any) -> None:
        self.array = array

    def __dlpack__(self, **options: Any) -> Any:
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self.array.__dlpack_device__()


class Tensors(Case):
    def test_literals_become_float32_and_arrays_keep_their_type(self) -> None:
        cases = [
            ([1.5], None, "f"),
            ([1], None, "q"),
            (True, None, "?"),
            (np.ones(2), None, "d"),
            ([1], "e", "e"),
        ]
        for data, dtype, expected in [*cases, (X, np.int8, "b")]:
            self.same(self.runtime.tensor(data, dtype), np.array(data, expected))

    def test_an_array_is_a_read_only_view_unless_the_tensor_can_change(self) -> None:
        fixed, variable = self.runtime.tensor(X), self.runtime.variable(X)
        self.assertTrue(np.shares_memory(fixed.numpy(), np.asarray(fixed)))
        self.assertFalse(fixed.numpy().flags.writeable)
        self.assertTrue(np.array(fixed).flags.writeable)
        before, flat = variable.numpy(), variable.reshape(-1).numpy()
        variable += 1
        self.same(variable, X + 1)
        self.same(before, X)
        self.same(flat, X.ravel())

    def test_only_variables_are_written(self) -> None:
        fixed = total = self.runtime.tensor(X)
        total += 1
        self.same(fixed, X)
        with self.assertRaisesRegex(sennet.ArgumentError, "variable"):
            ops.neg(total, out=fixed)

    def test_dlpack_goes_both_ways(self) -> None:
        self.same(self.relu.run({"x": OnlyDlpack(X)})["y"], np.maximum(X, 0))
        tensor = self.runtime.tensor(OnlyDlpack(X))
        exported = np.from_dlpack(tensor)
        self.same(exported, X)
        is_versioned = np.lib.NumpyVersion(np.__version__) >= "2.1.0"
        self.assertEqual(np.shares_memory(exported, tensor.numpy()), is_versioned)
        with self.assertRaises(BufferError):
            tensor.__dlpack__(copy=False)

    def test_a_wrapped_array_is_shared_and_lives_as_long_as_its_jobs(self) -> None:
        array = X.copy()
        ops.neg(X, out=self.runtime.wrap(array)).wait()
        self.same(array, -X)
        watched = weakref.ref(array)
        with gate(self.runtime) as x:
            total = x + self.runtime.wrap(array)
            del array
            self.assertIsNotNone(watched())
        self.same(total, 0 * X)
        deadline = time.monotonic() + PATIENCE
        while watched() is not None and time.monotonic() < deadline:
            self.runtime.tensor(0)
        self.assertIsNone(watched())
        with self.assertRaisesRegex(sennet.ArgumentError, "dense"):
            self.runtime.wrap(X.T)
        with self.assertRaises(sennet.ArgumentError):
            ops.neg(X, out=self.runtime.wrap(np.broadcast_to(X, X.shape)))

    def test_operators_agree_with_numpy(self) -> None:
        floats, integers = np.abs(X), np.int32(np.abs(X))
        cases = [
            (name, floats)
            for name in [
                "add",
                "sub",
                "mul",
                "truediv",
                "floordiv",
                "mod",
                "pow",
                "lt",
                "le",
                "gt",
                "ge",
                "eq",
                "ne",
            ]
        ]
        cases += [
            (name, integers) for name in ["add", "floordiv", "mod", "lshift", "rshift", "and_", "or_", "xor"]
        ]
        for name, array in cases:
            apply, tensor = getattr(operator, name), self.runtime.tensor(array)
            for other in 2, array[::-1], array[0].tolist():
                with self.subTest(name, other=other):
                    self.near(apply(tensor, other), apply(array, other))
                    self.near(apply(other, tensor), apply(other, array))
        x = self.runtime.tensor(X)
        self.same(~(x > 0) | (abs(-x) == 6), ~(X > 0) | (abs(X) == 6))
        self.same(X.T @ x @ x.transpose(1, 0), X.T @ X @ X.T)
        self.same(x.transpose((1, 0)), X.T)
        self.assertEqual(int(self.runtime.tensor(1) + (2**60 + 1)), 2**60 + 2)
        self.assertNotEqual(x, None)

    def test_indexing_agrees_with_numpy(self) -> None:
        array = np.arange(24).reshape(2, 3, 4)
        tensor, at = self.runtime.tensor(array), np.s_
        for key in (
            at[0],
            at[-1, -1],
            at[..., 1],
            at[:, ::-1],
            at[1, ..., 3:0:-2],
            at[5:],
            at[...],
            at[[1, 0, 1]],
        ):
            self.same(tensor[key], array[key])
        self.same([row.numpy() for row in tensor], array.tolist())
        with self.assertRaises(IndexError):
            tensor[2]
        with gate(self.runtime) as x:
            last = self.relu({"x": x})["y"][-1] * 2
            self.assertIsNone(last.shape)
        self.same(last, np.float32([8, 0, 12]))


class Ops(Case):
    def setUp(self) -> None:
        super().setUp()
        self.x = self.runtime.tensor(X)

    def test_every_op_of_the_headers_is_there(self) -> None:
        headers = "".join(path.read_text() for path in ROOT.glob("include/sennet/ops/*.h"))
        for name in re.findall(r"SN_API [^(]*\bsn_(\w+)\(", headers):
            self.assertTrue(getattr(ops, name, None) or getattr(ops, name + "_"))
            ops._API.entry("sn_" + name)

    def test_structs_have_the_compilers_layout(self) -> None:
        rows = map(str.split, (ROOT / "tests/layouts.txt").read_text().splitlines())
        fields = [(*row[0].split("."), row[1:]) for row in rows if row and re.fullmatch(r"\w+\.\w+", row[0])]
        fields = [field for field in fields if field[0] in ops._API.structs]
        self.assertGreater(len(fields), 100)
        for struct, name, numbers in fields:
            field = getattr(sennet.Rng if struct == "sn_rng" else ops._API.c_type(struct), name)
            self.assertEqual([field.offset, field.size], list(map(int, numbers)), name)

    def test_options_are_keywords(self) -> None:
        self.same(ops.matmul(self.x, X, transpose_b=True, alpha=2), 2 * X @ X.T)
        self.same(ops.pad(self.x, before=[0, 1], after=[1], mode="edge"), np.pad(X, [(0, 1), (1, 0)], "edge"))
        dense = ops.dense(self.x, np.eye(3, dtype="f"), residual=X, activation=("leaky_relu", 0.5))
        self.same(dense, np.where(X > 0, 2 * X, X))
        image = self.x.reshape(1, 1, 2, 3)
        self.same(
            ops.conv(image, [[[[2]]]], strides=(1, 2), activation="relu")[0, 0], np.float32([[0, 0], [8, 12]])
        )

    def test_lists_and_axes(self) -> None:
        self.same(ops.concat([self.x, X, self.x], 0), np.concatenate([X] * 3))
        self.same(ops.einsum("ij,kj->ik", [self.x, self.x]), X @ X.T)
        self.same(ops.reduce_sum(self.x), X.sum())
        self.same(ops.reduce("max", self.x, -1, keep_dims=True), X.max(-1, keepdims=True))
        self.same(ops.resize_by(self.x, [2], interpolation="nearest"), X.repeat(2, 1))
        self.near(ops.softmax(self.x), np.exp(X) / np.exp(X).sum(-1, keepdims=True))

    def test_further_results_come_in_a_tuple(self) -> None:
        values, places = ops.top_k(self.x, 1)
        self.assertEqual((values.numpy().tolist(), places.numpy().tolist()), ([[2], [6]], [[1], [2]]))
        left, right = ops.split(self.x, 1, 2, sizes=[1, 2])
        self.same(left, X[:, :1])
        self.same(right, X[:, 1:])
        w, r = np.full((1, 8, 3), 0.1, np.float32), np.full((1, 8, 2), 0.2, np.float32)
        steps = self.x.reshape(2, 1, 3)
        _, (whole, _) = ops.lstm(steps, w, r)
        _, state = ops.lstm(steps[:1], w, r)
        self.near(ops.lstm(steps[1:], w, r, initial=state)[1][0], whole.numpy())

    def test_the_other_families_are_bound_alike(self) -> None:
        codes, scale, zero_point = ops.quantise_dynamic(self.x)
        np.testing.assert_allclose(ops.dequantise(codes, scale, zero_point), X, atol=11 / 255)
        self.same(ops.dequantise(self.runtime.tensor(X, np.int8), 0.5), X / 2)
        self.near(ops.dft(self.x.reshape(2, 3, 1), 1)[..., 1], np.fft.fft(X).imag)
        heads = self.x.reshape(1, 1, 2, 3)
        self.near(ops.causal_attention(heads, heads, heads)[0, 0, 0], X[0])

    def test_a_number_beside_codes_takes_the_type_that_its_place_needs(self) -> None:
        self.same(ops.quantise(self.x, 0.5, 20), np.uint8(2 * X + 20))
        self.same(ops.quantise(self.x, 0.5, -3, dtype=np.int8), np.int8(2 * X - 3))
        a, b = self.runtime.tensor([[3, 5]], np.uint8), np.int8([[1], [-4]])
        self.same(ops.dequantise(a, 2, 1), np.float32([[4, 8]]))
        scaled = ops.matmul_integer(
            a, b, a_zero_point=1, b_zero_point=-1, a_scale=0.5, b_scale=3, bias=[0.25]
        )
        self.same(scaled, np.float32([[-11.75]]))
        self.same(
            ops.quantised_conv(a.reshape(1, 1, 2), b.reshape(1, 1, 2), x_scale=0.5), np.float32([[[-8.5]]])
        )
        frame = self.runtime.tensor(np.arange(12).reshape(2, 2, 3), np.uint8)
        self.same(ops.crop_frame(frame, [[1, 1, 2, 2]], 1, 1, scale=1).reshape(3), np.float32([9, 10, 11]))
        with self.assertRaisesRegex(sennet.DTypeError, "dequantise: zero_point: .* do not fit uint8"):
            ops.dequantise(a, 2, -1)

    def test_a_list_of_bools_is_a_mask_that_hides(self) -> None:
        heads = self.x.reshape(1, 1, 2, 3)
        self.near(ops.attention(heads, heads, heads, mask=[True, False])[0, 0], X[[0, 0]])

    def test_a_docstring_explains_the_keywords(self) -> None:
        self.assertIn("alpha: Multiplies the product.", ops.matmul.__doc__)
        self.assertIn("strides: 0 means 1", ops.conv.__doc__)

    def test_a_stream_of_draws_advances_and_replays(self) -> None:
        rng = sennet.Rng(7)
        with self.runtime.scope():
            first, second, replay = (ops.random_normal(r, "f", 9, 0, 1) for r in (rng, rng, sennet.Rng(7)))
        self.same(first, replay.numpy())
        self.assertFalse(np.array_equal(first, second))

    def test_bad_arguments_are_refused(self) -> None:
        cases = [
            (lambda: self.x @ self.x, "matmul: a"),
            (lambda: ops.unary("relax", self.x, 0, 0), "must be one of"),
            (lambda: ops.softmax(self.x, 2**32), "axis cannot be"),
            (lambda: ops.reshape(self.x, [1] * 9), "9 entries"),
            (lambda: ops.split(self.x, 0, 2, sizes=[2]), "count is 2"),
            (lambda: ops.split(self.x, 0, -1), "count cannot be"),
            (lambda: ops.max_pool(self.x, kernel=[1] * 4), "4 entries"),
            (lambda: ops.max_pool(self.x, kernel=2), "kernel must be a list"),
            (lambda: ops.concat(self.x, 0), "must be a list"),
            (lambda: ops.dense(self.x, X.T, activation="leaky_relu"), r'\("leaky_relu", alpha\)'),
            (lambda: ops.dense(self.x, X.T, activation=("clip", 0)), r'\("clip", alpha, beta\)'),
            (lambda: self.relu.run({"x": X}, outputs=[], keep=["y"]), "not among the outputs"),
            (lambda: self.runtime.record(dict, x=X), r"\(dtype, shape\)"),
            (lambda: self.runtime.record(dict, x=("f", ["n"])), "None for an open size"),
            (lambda: ops.add(self.x, None), "add"),
            (lambda: ops.dropout(7, self.x, 0.5), "Rng"),
            (lambda: ops.relu(X), "runtime.scope"),
        ]
        for call, text in cases:
            with self.subTest(text), self.assertRaisesRegex(sennet.Error, text):
                call()


class Recordings(Case):
    def test_a_recording_runs_at_any_size_and_keeps_state(self) -> None:
        calls = self.runtime.variable(0.0)

        def layer(x: sennet.Tensor) -> dict[str, sennet.Tensor]:
            ops.binary_scalar("add", calls, 1, out=calls)
            return {"y": self.relu({"x": x * 2})["y"] @ X.T}

        model = self.runtime.record(layer, x=(np.float32, [None, 3]))
        for x in X, X[:1]:
            self.same(model.run({"x": x})["y"], np.maximum(2 * x, 0) @ X.T)
        self.assertEqual(calls.item(), 2)

    def test_logic_needs_no_type_and_so_can_be_recorded(self) -> None:
        model = self.runtime.record(lambda x: {"y": ~((x > -2) & (x < 5)) ^ (x > 0)}, x=("f", [2, 3]))
        self.same(model.run({"x": X})["y"], ~((X > -2) & (X < 5)) ^ (X > 0))

    def test_an_op_that_needs_a_recorded_type_says_what_to_write(self) -> None:
        with self.assertRaises(sennet.ArgumentError) as caught:
            self.runtime.record(lambda x: {"y": ops.where(x > 0, x, 0)}, x=("f", [2, 3]))
        self.assertIn("np.float32(0)", caught.exception.__notes__[0])
        model = self.runtime.record(lambda x: {"y": ops.where(x > 0, x, np.float32(0))}, x=("f", [2, 3]))
        self.same(model.run({"x": X})["y"], np.maximum(X, 0))

    def test_a_recorded_tensor_has_no_elements(self) -> None:
        leaked: list[sennet.Tensor] = []
        for function in lambda x: (x + 1).numpy(), lambda x: x.wait(PATIENCE), lambda x: leaked.append(-x):
            with self.assertRaises(sennet.Error):
                self.runtime.record(function, x=("f", [3]))
        for use in leaked[0].numpy, lambda: (-leaked[0]).numpy(), lambda: self.relu.run({"x": leaked[0]}):
            with self.assertRaises(sennet.Error):
                use()


class Scopes(Case):
    def test_an_exception_cancels_the_scope(self) -> None:
        with gate(self.runtime) as x, self.assertRaises(KeyError), self.runtime.scope() as scope:
            y = x + 1
            raise KeyError
        self.assertTrue(scope.future.cancelled())
        with self.assertRaises(sennet.CancelledError):
            y.numpy()

    def test_the_future_carries_a_jobs_failure(self) -> None:
        with self.runtime.scope() as scope:
            ops.gather(X, [9], 0)
        self.assertIsInstance(scope.future.exception(), sennet.RangeError)

    def test_an_event_holds_ops_back_until_their_input_has_arrived(self) -> None:
        frame, arrived = np.zeros_like(X), self.runtime.event()
        with self.runtime.scope() as scope:
            scope.after(arrived)
            y = self.runtime.wrap(frame) * 2
        frame[:] = X
        arrived.complete()
        self.same(y, 2 * X)
        with self.assertRaisesRegex(sennet.ArgumentError, "has ended"):
            arrived.complete()

    def test_an_event_that_fails_or_is_dropped_fails_what_follows(self) -> None:
        for cause in "no signal", "dropped":
            event = self.runtime.event()
            with self.runtime.scope() as scope:
                scope.after(event)
                y = ops.neg(X)
            if cause != "dropped":
                event.fail(cause)
            del event
            with self.assertRaisesRegex(sennet.Error, cause):
                y.wait(PATIENCE)

    def test_the_trace_has_the_scopes_jobs(self) -> None:
        with self.runtime.trace(self.folder / "trace.json") as trace:
            with self.runtime.scope(label="frame") as scope:
                ops.softmax(self.relu({"x": X})["y"])
            with trace.span("waiting"):
                scope.future.result()
        self.assertIn(("softmax", "frame"), [(piece.name, piece.scope) for piece in trace.slices])
        events = json.loads((self.folder / "trace.json").read_text())["traceEvents"]
        self.assertLessEqual({"softmax", "waiting"}, {event.get("name") for event in events})

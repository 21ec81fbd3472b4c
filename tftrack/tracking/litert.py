"""Runs a compiled tracking graph on LiteRT."""

import contextlib
import os
import threading
import weakref

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from tftrack.io.silence import silence_stderr
from tftrack.tracking.runtime import State

_FIRST_INTERPRETER = threading.Lock()  # Acquired once, and never released.
# By content, thread count and process ID: an interpreter's threads do not survive a fork.
_RUNTIMES: "weakref.WeakValueDictionary[tuple[bytes, int, int], LiteRTRuntime]" = weakref.WeakValueDictionary()


class _Signature:
    """Invokes one signature of an interpreter.

    LiteRT's `SignatureRunner` makes the same calls to the interpreter's private wrapper, but also resizes every input
    on every call, which adds a tenth to the time of a pass.
    """

    def __init__(self, interpreter: Interpreter, name: str) -> None:
        runner = interpreter.get_signature_runner(name)
        self._wrapper, self._subgraph_index = runner._interpreter_wrapper, runner._subgraph_index
        self._wrapper.AllocateTensors(self._subgraph_index)
        inputs, outputs = runner.get_input_details(), runner.get_output_details()
        self.input_shapes = {name: tuple(details["shape"].tolist()) for name, details in inputs.items()}
        self._input_indices = [(name, details["index"]) for name, details in inputs.items()]
        self._output_indices = [(name, details["index"]) for name, details in outputs.items()]

    def invoke(self, inputs: State) -> State:
        set_tensor, get_tensor, subgraph_index = self._wrapper.SetTensor, self._wrapper.GetTensor, self._subgraph_index
        for name, index in self._input_indices:
            set_tensor(index, inputs[name], subgraph_index)
        self._wrapper.Invoke(subgraph_index)
        return {name: get_tensor(index, subgraph_index) for name, index in self._output_indices}


class LiteRTRuntime:
    """Implements `GraphRuntime` with the signatures of a `.tflite` file.

    An interpreter holds a packed copy of the weights but no target's state, so there is one per concurrent call.
    """

    def __init__(self, content: bytes, threads: int = 1) -> None:
        self._content, self._threads = content, threads
        signatures = self._create_interpreter()
        self._idle_interpreters = [signatures]
        shapes = {name: signature.input_shapes for name, signature in signatures.items()}
        self.template_size, self.search_size = shapes["init"]["crop"][1], shapes["update"]["crop"][1]
        self.small_search_size = shapes["update_small_crop"]["crop"][1] if "update_small_crop" in shapes else 0
        self.state_shapes = {name: shape for name, shape in shapes["update"].items() if name != "crop"}

    def window(self, affine: np.ndarray) -> np.ndarray:
        return self._invoke_signature("window", {"affine": affine})["window"]

    def init(self, crop: np.ndarray, inputs: State) -> State:
        return self._invoke_signature("init", {**inputs, "crop": crop[None]})

    def update(self, crop: np.ndarray, state: State) -> State:
        return self._invoke_signature("update", {**state, "crop": crop[None]})

    def update_small_crop(self, crop: np.ndarray, state: State) -> State:
        return self._invoke_signature("update_small_crop", {**state, "crop": crop[None]})

    def update_coarse(self, crop: np.ndarray, state: State) -> State:
        return self._invoke_signature("update_coarse", {**state, "crop": crop[None]})

    def __reduce__(self) -> tuple[object, tuple[bytes, int]]:
        """Pickles the graph, because an interpreter is not picklable."""
        return load_runtime, (self._content, self._threads)

    def _invoke_signature(self, name: str, inputs: State) -> State:
        try:
            signatures = self._idle_interpreters.pop()  # Atomic. The last one used is most likely in the CPU's cache.
        except IndexError:
            signatures = self._create_interpreter()
        try:
            return signatures[name].invoke(inputs)
        finally:
            self._idle_interpreters.append(signatures)

    def _create_interpreter(self) -> dict[str, _Signature]:
        """Returns the signatures of a new interpreter, by name."""
        # LiteRT logs the creation of its first delegate to standard error from C++, and has no option against it.
        with silence_stderr() if _FIRST_INTERPRETER.acquire(blocking=False) else contextlib.nullcontext():
            interpreter = Interpreter(model_content=self._content, num_threads=self._threads)
            interpreter.allocate_tensors()
        return {name: _Signature(interpreter, name) for name in interpreter.get_signature_list()}


def load_runtime(content: bytes, threads: int = 1) -> LiteRTRuntime:
    """Returns the runtime of a `.tflite` file's `content`, which all trackers of this process share."""
    key = (content, threads, os.getpid())
    return _RUNTIMES.get(key) or _RUNTIMES.setdefault(key, LiteRTRuntime(content, threads))

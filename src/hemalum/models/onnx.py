"""Running ONNX graphs, and refusing those that could read files or run without end."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

from hemalum.core.errors import HemalumError

_DAMAGED = "the network is damaged, or needs a newer ONNX Runtime"


@lru_cache(maxsize=8)
def session(graph: bytes) -> Any:
    """One session serves all threads, and each call runs on its caller's thread alone."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # It keeps a block for each size of tile.
    options.log_severity_level = 4
    options.add_session_config_entry("session.load_model_format", "ONNX")
    options.add_session_config_entry("session.use_env_allocators", "1")
    _share_memory()
    try:
        return onnxruntime.InferenceSession(
            graph, options, providers=["CPUExecutionProvider"], enable_fallback=False
        )
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise HemalumError(_DAMAGED) from error


@cache
def _share_memory() -> None:
    """One arena for all networks, since each would else hold its own peak for good."""
    import onnxruntime as ort

    place = ort.OrtMemoryInfo(
        "Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT
    )
    with suppress(Exception):  # Another thread, or the user's program, has registered one.
        ort.create_and_register_allocator(place, ort.OrtArenaCfg(0, 0, -1, -1))


def screen(graph: bytes) -> None:
    """Check a graph from a user's file, before any session sees it."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load_model_from_string(graph)
    except DecodeError as error:
        raise HemalumError(_DAMAGED) from error
    for part in _parts(model):
        if isinstance(part, onnx.TensorProto) and (part.external_data or part.data_location):
            raise HemalumError("the network refers to another file, which a model may not")
        if isinstance(part, onnx.NodeProto) and part.op_type == "Loop":
            raise HemalumError("the network holds a loop, which a model may not")
        if isinstance(part, onnx.NodeProto) and part.op_type == "EPContext":
            raise HemalumError("the network holds compiled code, which a model may not")


def _parts(message: Any) -> Iterator[Any]:
    """A protobuf message and all inside it: subgraphs, functions and attributes too."""
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for each in [value] if hasattr(value, "ListFields") else value:
                yield from _parts(each)

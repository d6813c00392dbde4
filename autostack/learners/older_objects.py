"""The user's own objects, as another Python or an older scikit-learn stored them."""

import inspect
import opcode
import types
from annotationlib import Format
from typing import Any

CODE_BUILDER = ("cloudpickle.cloudpickle", "_builtin_type")  # how a pickle asks for the type of compiled code
_FIRST_OPCODES = {opcode.opmap[name] for name in ("RESUME", "COPY_FREE_VARS", "MAKE_CELL", "RETURN_GENERATOR")}


def _refusal(*arguments: Any, **options: Any) -> None:
    from autostack.errors import InputError  # it runs among the globals of the function that it replaces

    raise InputError(
        "Your own code was stored by another version of Python, and cannot run in this one. Use that version, or "
        "search again."
    )


def builtin_type(name: str, same_python: bool | None) -> Any:
    """Another Python's bytecode would crash this one, so it gives way to a function that says so when called.

    Where the version was not stored, the first instruction tells: Python renumbers them.
    """

    def code(*fields: Any) -> types.CodeType:
        bytecode, free_names = fields[6], fields[-2]
        if same_python or (same_python is None and bytecode[0] in _FIRST_OPCODES):
            return types.CodeType(*fields)
        return _refusal.__code__.replace(co_freevars=free_names)

    return code if name == "CodeType" else getattr(types, name)


def with_new_parameters(value: Any) -> Any:
    """Give each estimator in it the defaults of parameters that its class has gained since."""
    waiting, seen = [value], set()
    while waiting:
        if id(part := waiting.pop()) in seen:
            continue
        seen.add(id(part))
        if isinstance(part, list | tuple | dict):
            waiting += part.values() if isinstance(part, dict) else part
        elif type(part).__module__.startswith("sklearn.") and hasattr(part, "get_params"):
            for name, parameter in inspect.signature(type(part), annotation_format=Format.STRING).parameters.items():
                if parameter.default is not parameter.empty:
                    vars(part).setdefault(name, parameter.default)
            waiting += vars(part).values()
    return value

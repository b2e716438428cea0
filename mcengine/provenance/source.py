"""The text of users' functions, free of comments, layout and anything that might be a secret."""

import ast
import contextlib
import functools
import hashlib
import linecache
import re
import site
import sys
import sysconfig
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


def digest(data: Any) -> str:
    return hashlib.blake2b(data, digest_size=8).hexdigest()


def masked(text: str | bytes) -> str:
    """Text may be a path or a password, so only its digest reaches the store."""
    return f"<text {digest(text if isinstance(text, bytes) else text.encode(errors='replace'))}>"


@functools.cache
def _library_folders() -> tuple[str, ...]:
    paths = sysconfig.get_paths()
    folders = [paths["stdlib"], paths["purelib"], paths["platlib"], *site.getsitepackages()]
    return tuple(
        f"{Path(f).resolve()}/" for f in (*folders, site.getusersitepackages(), str(Path(__file__).parents[1]))
    )


def is_local(module: ModuleType | None) -> bool:
    """Whether a module is the user's own, rather than part of Python or an installed package."""
    if module is None or module.__name__ == "__main__":
        return True
    file = vars(module).get("__file__") or next(iter(vars(module).get("__path__", ())), None)
    return file is not None and is_local_file(file)


@functools.cache
def is_local_file(file: str) -> bool:
    path = Path(file).resolve()
    return (path.suffix == ".py" or path.is_dir()) and not is_library_file(file)


@functools.lru_cache(maxsize=4096)
def is_library_file(file: str) -> bool:
    """Whether a file is part of Python or of an installed package."""
    path = Path(file).resolve()
    return f"{path}/".startswith(_library_folders()) or "site-packages" in path.parts


def function_text(code: CodeType) -> str:
    """Normalised source, or a digest of the bytecode where the source is not to be had."""
    linecache.checkcache(code.co_filename)
    source, place = "".join(linecache.getlines(code.co_filename)), (code.co_name, code.co_firstlineno)
    found = _definitions(source).get(place)
    # A file may have been edited since it was imported. Then its text is not what runs.
    if found and Path(code.co_filename).is_file() and _bytecode_digest(code) not in _compiled(source).get(place, ()):
        found = None
    return "\n".join(found) if found else f"<bytecode {_bytecode_digest(code)}>"


def names_in_text(text: str) -> list[str]:
    """The likely globals in a query, "x > @CUT", and in a formula, "y ~ f(x) + np.log(x + SHIFT)"."""
    names = re.findall(r"(?<![\w.])@([A-Za-z_]\w*)", text)
    if "~" in text:
        names += re.findall(r"(?<![\w.])([A-Za-z_]\w*(?=[(.])|[A-Z][A-Z_\d]+\b|(?<==)[A-Za-z_]\w*)", text)
    return names


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


@functools.lru_cache(maxsize=32)
def _compiled(source: str) -> dict[tuple[str, int], set[str]]:
    """The digests of the bytecode that a file's functions would have."""
    found: dict[tuple[str, int], set[str]] = {}
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(SyntaxError):
        for code in nested_code(compile(source, "", "exec", dont_inherit=True)):
            found.setdefault((code.co_name, code.co_firstlineno), set()).add(_bytecode_digest(code))
    return found


@functools.lru_cache(maxsize=32)
def _definitions(source: str) -> dict[tuple[str, int], list[str]]:
    try:
        tree = ast.parse(source)
    except SyntaxError:
        return {}
    nodes = [(_first_line(node), node) for node in ast.walk(tree) if isinstance(node, _Definition)]
    _Normaliser().visit(tree)
    found: dict[tuple[str, int], list[str]] = {}
    for line, node in nodes:  # outer ones first, while those inside still have their decorators
        found.setdefault((getattr(node, "name", "<lambda>"), line), []).append(_unparse(node))
    return found


def _first_line(node: _Definition) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def _unparse(node: _Definition) -> str:
    if not isinstance(node, ast.Lambda):
        node.decorator_list = []  # what decorators do is followed by value
    # Python 3.12 changed which quotes f-strings are written with.
    return re.sub('"+', "'", ast.unparse(node))


class _Normaliser(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> Any:
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_Constant(self, node: ast.Constant) -> Any:
        return ast.Constant(masked(node.value)) if isinstance(node.value, str | bytes) else node

    def visit_Dict(self, node: ast.Dict) -> Any:
        """Keys that are plain names stay readable, since they name the outputs."""
        node.keys = [
            key if key is None or str(getattr(key, "value", "")).isidentifier() else self.visit(key)
            for key in node.keys
        ]
        node.values = [self.visit(value) for value in node.values]
        return node


def _bytecode_digest(code: CodeType) -> str:
    constants = [
        _bytecode_digest(value)
        if isinstance(value, CodeType)
        else repr(sorted(map(repr, value)) if isinstance(value, frozenset) else value)
        for value in code.co_consts
    ]
    return digest(repr((sys.version_info[:2], code.co_code, code.co_names, constants)).encode())

"""Find a function's source, check that it is the code that is running, and compile it rewritten."""

from __future__ import annotations
import __future__

import ast
import functools
import linecache
import sys
import warnings
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from .rewrite import HOOKS, Definition, can_rewrite, copied, rewrite

_MARK = 10**6  # a line number that tells one definition from the others on its line
_FUTURE = __future__.annotations.compiler_flag


def rewritten(f: FunctionType, hooks: Any) -> FunctionType | None:
    """`f` with its control flow turned into calls of `hooks`, or None if that cannot be done."""
    if hooks in f.__code__.co_consts:
        return f  # it was defined inside a function that was rewritten
    text = "".join(linecache.getlines(f.__code__.co_filename, f.__globals__))
    code = _rewritten_code(f.__code__, f.__code__.co_filename, text, hooks)
    if code is None:
        return None
    cells = dict(zip(f.__code__.co_freevars, f.__closure__ or (), strict=True))
    closure = tuple(cells[name] for name in code.co_freevars)
    new = FunctionType(code, f.__globals__, f.__name__, f.__defaults__, closure)
    new.__kwdefaults__ = f.__kwdefaults__
    return new


@functools.lru_cache(maxsize=512)
def _rewritten_code(code: CodeType, file: str, text: str, hooks: Any) -> CodeType | None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the user has heard them already
        try:
            which = _find(code, text)
            if which is None:
                return None
            module, node = _isolated(code, text, which)
            if not can_rewrite(node):
                return None
            rewrite(node, file)
            new = _compiled(ast.fix_missing_locations(module), node, code)
        except (SyntaxError, ValueError, RecursionError):
            return None
    is_usable = new is not None and set(new.co_freevars) <= set(code.co_freevars)
    return _with_hooks(new, hooks) if new and is_usable else None


def _find(code: CodeType, text: str) -> int | None:
    """Which of the definitions that start on the code's line compiles to that very code."""
    for which in range(len(_candidates(_parsed(text), code))):
        # Python compiles a call of an imported name differently, unless, as in a notebook, each
        # statement is compiled alone. pytest rewrites assertions.
        for with_imports, by_pytest in ((True, False), (False, False), (True, True)):
            module, node = _isolated(code, text, which, with_imports)
            if by_pytest:
                if not (pytest := sys.modules.get("_pytest.assertion.rewrite")):
                    continue
                pytest.rewrite_asserts(module, text.encode(), code.co_filename)
            if (found := _compiled(module, node, code)) and _essence(found) == _essence(code):
                return which
    return None


@functools.lru_cache(maxsize=8)
def _parsed(text: str) -> ast.Module:
    return ast.parse(text)


def _candidates(tree: ast.AST, code: CodeType) -> list[Definition]:
    def first_line(node: Definition) -> int:
        return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))

    return [
        node
        for statement in _around(tree, code)
        for node in ast.walk(statement)
        if isinstance(node, (ast.FunctionDef, ast.Lambda))
        and getattr(node, "name", "<lambda>") == code.co_name
        and first_line(node) == code.co_firstlineno
    ]


def _around(tree: Any, code: CodeType) -> list[ast.stmt]:
    """The statements at the top of the file that may hold the code."""
    line = code.co_firstlineno
    later = [statement for statement in tree.body if statement.end_lineno >= line]
    return later[:1] + [statement for statement in later[1:] if statement.lineno == line]


def _isolated(
    code: CodeType, text: str, which: int, with_imports: bool = False
) -> tuple[ast.Module, Definition]:
    """A module of a copy of those statements, and the definition in it."""
    tree = _parsed(text)
    module = ast.Module(copied(_around(tree, code)), [])
    node = _candidates(module, code)[which]
    if with_imports:
        module.body[:0] = [s for s in _imports(tree) if getattr(s, "module", "") != "__future__"]
    return module, node


def _imports(node: ast.AST) -> Iterator[ast.stmt]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, (ast.Import, ast.ImportFrom)):
            yield child
        elif isinstance(child, (ast.If, ast.Try, ast.ExceptHandler, ast.With, ast.For)):
            yield from _imports(child)


def _compiled(module: ast.Module, node: Definition, like: CodeType) -> CodeType | None:
    if isinstance(node, ast.FunctionDef):
        node.decorator_list = []  # the function that we were given is the one inside them
    node.lineno = node.end_lineno = _MARK
    node.col_offset = node.end_col_offset = 0
    flags = like.co_flags & _FUTURE | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    found = [compile(module, like.co_filename, "exec", flags, dont_inherit=True)]
    for code in found:
        if code.co_firstlineno == _MARK and code.co_name == like.co_name:
            return code  # type: ignore[no-any-return]
        found += [c for c in code.co_consts if isinstance(c, CodeType)]
    return None


def _essence(code: CodeType) -> Any:
    """What the code does, wherever in its file it stands."""
    constants = [
        _essence(c) if isinstance(c, CodeType) else c if type(c) is frozenset else repr(c)
        for c in code.co_consts
    ]
    names = code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
    return code.co_code, constants, names, code.co_argcount, code.co_kwonlyargcount


def _with_hooks(code: CodeType, hooks: Any) -> CodeType:
    """The hooks go in as a constant, so that the user's globals and closure stay as they are."""
    constants = [_with_hooks(c, hooks) if isinstance(c, CodeType) else c for c in code.co_consts]
    constants = [hooks if type(c) is str and c == HOOKS else c for c in constants]
    return code.replace(co_consts=tuple(constants))

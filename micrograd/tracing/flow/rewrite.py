"""Turn a function's control flow into calls of hooks.py. Nothing is decided here.

    if x > 0:                  def _mg_1():
        y = f(x)                   nonlocal y
                                   y = hooks.callee(f)(x)
                               hooks.branch(x > 0, _mg_1, None)

Each block becomes an inner function, so that a hook can run it once, twice or not at all.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

HOOKS = "<the hooks of micrograd>"
Definition = ast.FunctionDef | ast.Lambda

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_JUMPS = (ast.Return, ast.Break, ast.Continue)
_SEE_THEIR_CALLER = ("locals", "globals", "vars", "dir", "eval", "exec")
# These would notice that the items of a comprehension no longer share their variables.
_SEE_LATER_ITEMS = (ast.Lambda, ast.NamedExpr)
_REDUCERS = ("sum", "max", "min", "any", "all", "list", "tuple", "prod", "fsum", "total")


def _own(node: ast.AST, stop: tuple[type, ...] = _SCOPES) -> Iterator[Any]:
    """The nodes inside `node`, but not those inside its inner functions."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, stop):
            yield from _own(child, stop)


def _holds(node: ast.AST, *kinds: type) -> bool:
    return any(isinstance(inner, kinds) for inner in _own(node))


def can_rewrite(node: Definition) -> bool:
    """Jumps become exceptions, which a `with` or a `finally` would take for failures."""
    for inner in _own(node):
        cleans_up = isinstance(inner, ast.With) or getattr(inner, "finalbody", None)
        if cleans_up and _holds(inner, *_JUMPS):
            return False
        is_call = isinstance(inner, ast.Call) and not inner.args
        name = getattr(getattr(inner, "func", None), "id", None)
        if name in ("eval", "exec") or (is_call and name in _SEE_THEIR_CALLER):
            return False
    if isinstance(node, ast.Lambda) and _holds(node, ast.NamedExpr):
        return False
    return not _holds(node, ast.Yield, ast.YieldFrom, ast.Await, ast.Global)


def rewrite(node: Definition, file: str) -> None:
    rewriter = _Rewriter(node, file)
    if isinstance(node, ast.Lambda):
        node.body = rewriter.visit(node.body)
        return
    own = sorted(rewriter.names - rewriter.outer)
    inner = [n for scope in _own(node) if isinstance(scope, _SCOPES) for n in ast.walk(scope)]
    shared = {n.id for n in inner if isinstance(n, ast.Name)}
    shared |= {name for n in inner if isinstance(n, ast.Nonlocal) for name in n.names}
    first = node.body[0]
    body, name = rewriter.block(node.body)
    kinds = [own, sorted(shared & set(own)), sorted(rewriter.outer)]
    call = _hook("function", name, *[_constant(tuple(names)) for names in kinds])
    node.body = [*body, ast.Return(call)]
    if own:  # an assignment that never runs, so that these are the function's own variables
        unused = ast.Assign([ast.Name(x, ast.Store()) for x in own], ast.Constant(None))
        node.body.append(unused)
    if rewriter.outer:
        node.body.insert(0, ast.Nonlocal(sorted(rewriter.outer)))
    for statement in node.body:
        ast.copy_location(statement, first)


def copied(tree: Any) -> Any:
    import pickle

    return pickle.loads(pickle.dumps(tree))  # several times quicker than deepcopy


def _constant(value: Any) -> ast.Constant:
    return ast.Constant(value)  # which takes tuples too, though its annotations do not say so


def _hook(name: str, *args: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(ast.Constant(HOOKS), name, ast.Load()), list(args), [])


def _name(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _parameters(*names: str) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def _later(body: ast.expr, *names: str) -> ast.Lambda:
    return ast.copy_location(ast.Lambda(_parameters(*names), body), body)


def _assigned(node: Definition) -> set[str]:
    inner = list(_own(node))
    local = {id(n) for c in inner if isinstance(c, ast.comprehension) for n in ast.walk(c.target)}
    names = set()
    for n in inner:
        if isinstance(n, ast.Name) and not isinstance(n.ctx, ast.Load) and id(n) not in local:
            names.add(n.id)
        elif isinstance(n, ast.alias):
            names.add(n.asname or n.name.partition(".")[0])
        elif isinstance(n, (ast.stmt, ast.ExceptHandler, ast.pattern)):
            names |= {x for x in (getattr(n, "name", None), getattr(n, "rest", None)) if x}
    return names


class _Rewriter(ast.NodeTransformer):
    """Rewrites one function's body."""

    def __init__(self, node: Definition, file: str) -> None:
        self.file, self.numbers = file, itertools.count()
        self.outer = {x for n in _own(node) if isinstance(n, ast.Nonlocal) for x in n.names}
        self.names = _assigned(node) | self.outer
        self.first = [arg.arg for arg in (*node.args.posonlyargs, *node.args.args)][:1]

    def visit(self, node: ast.AST) -> Any:
        new = super().visit(node)
        for part in new if isinstance(new, list) else [new] if new else []:
            if hasattr(node, "lineno") and not hasattr(part, "lineno"):
                ast.copy_location(part, node)
                part.end_lineno, part.end_col_offset = part.lineno, part.col_offset
        return new

    def block(self, body: Sequence[ast.stmt], *names: str) -> tuple[list[ast.stmt], ast.expr]:
        """The definition of a function that runs the statements, and its name."""
        if not body:
            return [], ast.Constant(None)
        statements = [ast.Nonlocal(sorted(self.names))] if self.names else []
        for statement in body:
            new = self.visit(statement)
            statements += new if isinstance(new, list) else [new]
        name = f"_mg_{next(self.numbers)}"
        definition: Any = ast.parse(f"def {name}({', '.join(names)}): pass").body[0]
        for part in ast.walk(definition):
            ast.copy_location(part, body[0])
        definition.body = statements
        return [definition], _name(name)

    def _site(self, node: Any) -> ast.expr:
        return _constant((self.file, node.lineno, node.col_offset, _holds(node, *_JUMPS)))

    def _passed_on(self, node: ast.expr | None) -> ast.expr:
        """Merely handing a variable on is no use of it, so it may still be None."""
        if isinstance(node, ast.Name) and node.id in self.names:
            return ast.copy_location(_hook("bound", node), node)
        return self.visit(node) if node else ast.Constant(None)

    # Statements

    def visit_If(self, node: ast.If) -> Any:
        (then, a), (otherwise, b) = self.block(node.body), self.block(node.orelse)
        return [*then, *otherwise, ast.Expr(_hook("branch", self._passed_on(node.test), a, b))]

    def visit_While(self, node: ast.While) -> Any:
        site, test = self._site(node), _later(self._passed_on(node.test))
        (body, a), (otherwise, b) = self.block(node.body), self.block(node.orelse)
        return [*body, *otherwise, ast.Expr(_hook("while_loop", site, test, a, b))]

    def visit_For(self, node: ast.For) -> Any:
        site, items = self._site(node), self._iterable(node.iter)
        bind = ast.copy_location(ast.Assign([node.target], _name("_mg_item")), node.target)
        body, a = self.block([bind, *node.body], "_mg_item")
        otherwise, b = self.block(node.orelse)
        return [*body, *otherwise, ast.Expr(_hook("for_loop", site, items, a, b))]

    def _iterable(self, node: ast.expr) -> Any:
        name = getattr(getattr(node, "func", None), "id", None)
        if isinstance(node, ast.Call) and getattr(node.func, "attr", None) == "itertuples":
            node.func, name = self.visit(node.func), "zip"
        if not (isinstance(node, ast.Call) and name in ("zip", "enumerate", "reversed")):
            return self.visit(node)
        keywords = [self.visit(keyword) for keyword in node.keywords]
        call = _hook("iterable", node.func, *map(self._iterable, node.args))
        return ast.copy_location(ast.Call(call.func, call.args, keywords), node)

    def visit_Return(self, node: ast.Return) -> Any:
        return ast.Expr(_hook("leave", ast.Constant("return"), self._passed_on(node.value)))

    def visit_Break(self, node: ast.Break) -> Any:
        return ast.Expr(_hook("leave", ast.Constant("break")))

    def visit_Continue(self, node: ast.Continue) -> Any:
        return ast.Expr(_hook("leave", ast.Constant("continue")))

    def visit_Raise(self, node: ast.Raise) -> Any:
        self.generic_visit(node)
        node.exc = node.exc and _hook("raising", node.exc)
        return node

    def visit_Assert(self, node: ast.Assert) -> Any:
        error = ast.Call(_name("AssertionError"), [node.msg] if node.msg else [], [])
        test = ast.BoolOp(ast.And(), [_name("__debug__"), ast.UnaryOp(ast.Not(), node.test)])
        branch = ast.copy_location(ast.If(test, [ast.Raise(error)], []), node)
        return self.visit(ast.fix_missing_locations(branch))

    def visit_Try(self, node: ast.Try) -> Any:
        if not node.handlers:
            return self.generic_visit(node)
        kinds = [handler.type or _name("BaseException") for handler in node.handlers]
        caught = ast.copy_location(ast.Tuple(kinds, ast.Load()), node)
        body, name = self.block(node.body)
        node.body = []
        self.generic_visit(node)
        node.body = [*body, ast.Expr(_hook("trying", _later(caught), name))]
        ours = ast.Attribute(ast.Constant(HOOKS), "SIGNALS", ast.Load())
        node.handlers.insert(0, ast.ExceptHandler(ours, None, [ast.Raise()]))
        return node

    def visit_Match(self, node: ast.Match) -> Any:
        self.generic_visit(node)
        node.subject = _hook("known", node.subject)
        return node

    def visit_Nonlocal(self, node: ast.Nonlocal) -> Any:
        return ast.Pass()  # each block declares them all

    def visit_Assign(self, node: ast.Assign) -> Any:
        is_plain = all(isinstance(target, ast.Name) for target in node.targets)
        value = self._passed_on(node.value) if is_plain else self.visit(node.value)
        return ast.Assign(list(map(self.visit, node.targets)), value)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        if not node.value:
            return ast.Pass()
        return self.visit_Assign(ast.Assign([node.target], node.value))

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        """It may change a list or an array in place."""
        target, node.value = node.target, self.visit(node.value)
        if isinstance(target, ast.Name):
            return [ast.Assign([target], _hook("touch", _hook("read", _name(target.id)))), node]
        assert isinstance(target, (ast.Attribute, ast.Subscript))
        self.generic_visit(target)
        if isinstance(target, ast.Attribute):
            target.value = _hook("touch_within", target.value, _constant(target.attr))
        else:
            target.value = _hook("at_in_place", target.value)
        return node

    def visit_FunctionDef(self, node: Any) -> Any:
        if not isinstance(node, (ast.FunctionDef, ast.Lambda)) or not can_rewrite(node):
            return node
        if isinstance(node, ast.Lambda):
            node.body = self.visit(node.body)
        else:
            rewrite(node, self.file)
        return node

    visit_Lambda = visit_ClassDef = visit_AsyncFunctionDef = visit_FunctionDef

    def visit_match_case(self, node: ast.match_case) -> Any:
        pattern, node.pattern = node.pattern, ast.MatchAs()  # a pattern is no expression
        self.generic_visit(node)
        node.pattern = pattern
        return node

    # Expressions

    def visit_Name(self, node: ast.Name) -> Any:
        is_read = isinstance(node.ctx, ast.Load) and node.id in self.names
        return _hook("read", node) if is_read else node

    def visit_NamedExpr(self, node: ast.NamedExpr) -> Any:
        variable = _later(ast.copy_location(_name(node.target.id), node))
        return _hook("assign", variable, self.visit(node.value))

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        sides = [_later(self._passed_on(side)) for side in (node.body, node.orelse)]
        return _hook("branch", self._passed_on(node.test), *sides)

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        *firsts, result = map(self._passed_on, node.values)
        for first in reversed(firsts):
            name = "both" if isinstance(node.op, ast.And) else "either"
            result = ast.copy_location(_hook(name, first, _later(result)), first)
        return result

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return _hook("negate", self._passed_on(node.operand))
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> Any:
        names = [type(op).__name__ for op in node.ops]
        if len(names) == 1 and names[0] not in ("Is", "IsNot", "In", "NotIn"):
            return self.generic_visit(node)
        rest = [_later(self._passed_on(x)) for x in node.comparators]
        return _hook("compare", self._passed_on(node.left), _constant(tuple(names)), *rest)

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        inner = node.value
        self.generic_visit(node)
        if isinstance(inner, ast.Subscript):  # the row in xs[i][j] need not be read whole
            inner.value.func.attr = "at_in_passing"  # type: ignore[attr-defined]
        node.value = _hook("at", node.value)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load):
            node.value = _hook("touch_attribute", node.value, _constant(node.attr))
        return node

    def visit_Call(self, node: ast.Call) -> Any:
        name = getattr(node.func, "id", None) or getattr(node.func, "attr", None)
        if isinstance(node.func, ast.Name) and name == "super" and not node.args:
            return ast.Call(node.func, list(map(_name, ["__class__", *self.first])), [])
        items = node.args[0] if node.args else None
        lasting = _SEE_LATER_ITEMS if name in ("list", "tuple") else [ast.NamedExpr]
        if (
            name in _REDUCERS
            and isinstance(items, ast.GeneratorExp)
            and (each := self._each(items, *lasting))
        ):
            self.generic_visit(node)
            call = _hook("reduce", node.func, each, _later(node.args[0]), *node.args[1:])
            return ast.Call(call.func, call.args, node.keywords)
        self.generic_visit(node)
        node.func = _hook("callee", node.func)
        return node

    def _each(self, node: Any, *unless: type) -> ast.expr | None:
        """A function that gives a comprehension's items to its argument, until that says stop."""
        if any(isinstance(n, unless) for n in ast.walk(node)):
            return None
        node = copied(node)
        body: Any = ast.Call(_name("_mg_give"), [self.visit(node.elt)], [])
        for loop in reversed(node.generators):
            for test in reversed(loop.ifs):
                body = _hook("both", self.visit(test), _later(ast.copy_location(body, node.elt)))
            once = ast.comprehension(loop.target, ast.Tuple([_name("_mg_item")], ast.Load()), [], 0)
            turn = ast.Subscript(ast.ListComp(body, [once]), ast.Constant(0), ast.Load())
            turn_function = _later(ast.copy_location(turn, node), "_mg_item")
            body = _hook("each", self._site(loop.iter), self._iterable(loop.iter), turn_function)
        return _later(ast.copy_location(body, node), "_mg_give")

    def visit_ListComp(self, node: ast.ListComp) -> Any:
        each = self._each(node, *_SEE_LATER_ITEMS)
        return _hook("collect", each) if each else self._fresh(node)

    def _fresh(self, node: Any) -> Any:
        self.generic_visit(node)
        is_target = isinstance(getattr(node, "ctx", None), (ast.Store, ast.Del))
        return node if is_target else _hook("fresh", node)

    visit_List = visit_Dict = visit_Set = visit_DictComp = visit_SetComp = _fresh

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        has_list = any(isinstance(x, (ast.List, ast.ListComp)) for x in (node.left, node.right))
        return self._fresh(node) if has_list else self.generic_visit(node)

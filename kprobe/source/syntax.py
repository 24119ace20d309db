"""Parse Python with the interpreter's own parser, without running any of it."""

import ast
import warnings


class TooDeep:
    """The text nests more deeply than Python's parser can follow."""


def parse_python(text: str) -> ast.Module | SyntaxError | TooDeep:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text)
    except SyntaxError as error:
        return error
    except ValueError as error:
        return SyntaxError(str(error))
    except (RecursionError, MemoryError):
        return TooDeep()

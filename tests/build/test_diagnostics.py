import pytest

from kprobe.build.diagnostics import Log
from kprobe.model.extension import Source

SOURCE = Source("cuda", "// é\n  big_kernel(); /* é */ total = lost;\n    use();")


@pytest.mark.parametrize(
    ("log", "message", "position"),
    [
        ("UNIT:1:1: warning: unused\nUNIT:2:34: error: 'lost' is lost", "'lost' is lost", (2, 33)),
        ('UNIT(2): error: identifier "total" is undefined', 'identifier "total" is undefined', (2, 25)),
        ("UNIT(3): error #20: no match\n   argument types are: (int)", "no match; argument types are: (int)", (3, 5)),
        ("/a.h: In instantiation of 'f':\nUNIT:3:6:   required from here\n/a.h:9:1: error: bad", "bad", (3, 6)),
        ("/a.h:9:1: error: bad\nUNIT:3:5: note: in expansion of macro 'use'", "bad", (3, 5)),
        ('/a.h(9): error: bad\n  detected during instantiation of "f" at line 3 of UNIT', "bad", (3, 5)),
        ("ptxas error   : Entry function '_Z10big_kernelv' is big", "Entry function '_Z10big_kernelv' is big", (2, 3)),
        ("UNIT:99:1: error: expected '}' at end of input", "expected '}' at end of input", (3, 1)),
        ("nvcc fatal   : Unknown option '-ffast-math'", "Unknown option '-ffast-math'", None),
        ("/usr/bin/ld: cannot find -lfoo\ncollect2: error: ld returned 1", "cannot find -lfoo", None),
        ("something else", "something else", None),
    ],
)
def test_the_first_error_points_into_the_source(log, message, position):
    first = Log(log.replace("UNIT", SOURCE.unit)).diagnostics([SOURCE])[0]
    assert first.message == message
    assert (first.place and (first.place.line, first.place.column)) == position

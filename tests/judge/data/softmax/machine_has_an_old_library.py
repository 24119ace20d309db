# expect: inconclusive KP812
raise ImportError("/lib/libstdc++.so.6: version `GLIBCXX_3.4.32' not found (required by extension.so)")
